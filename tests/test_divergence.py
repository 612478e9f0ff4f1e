"""The γ-power divergence: its closed form, its quadrature and its geodesic; and the KL."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Independent, Laplace, Normal, kl_divergence

from paretovae import GammaLoss, MultivariateT, SymPareto, gamma_divergence
from paretovae.divergence import compute_gamma_geodesic, make_quadrature_grid
from paretovae.errors import InputError

both_families = pytest.mark.parametrize("family", [SymPareto, MultivariateT])
locations, scales = st.floats(-3, 3), st.floats(0.3, 4)
wide_scales = st.floats(0.3, 5)


def make_float64(*values):
    return torch.tensor(values, dtype=torch.float64)


def integrate_divergence(log_q, log_p, weights, gamma):
    """D_γ(q‖p) = (C_γ(q, p) − H_γ(q)) / γ, from log-densities at the quadrature nodes.

    H_γ(q) = −‖q‖_(1+γ)        C_γ(q, p) = −E_q[(p / ‖p‖_(1+γ))^γ]
    """
    log_weights = weights.log()
    log_norm_q, log_norm_p = (
        ((1 + gamma) * log_density + log_weights).logsumexp(-1) / (1 + gamma)
        for log_density in (log_q, log_p)
    )
    log_mean = (log_q + gamma * log_p + log_weights).logsumexp(-1)
    entropy, cross_entropy = -log_norm_q.exp(), -(log_mean - gamma * log_norm_p).exp()
    return (cross_entropy - entropy) / gamma


@both_families
@given(st.floats(3.5, 40), locations, locations, scales, scales)
def test_closed_form_matches_quadrature_in_1d(family, nu, loc_q, loc_p, scale_q, scale_p):
    x, weights = make_quadrature_grid(40_001)
    q, p = family(nu, make_float64(loc_q), scale_q), family(nu, make_float64(loc_p), scale_p)
    grid = (distribution.log_prob(x[:, None]) for distribution in (q, p))
    expected = integrate_divergence(*grid, weights, gamma=-family.power / (nu + 1))
    assert gamma_divergence(q, p).item() == pytest.approx(expected.item(), rel=1e-4, abs=1e-4)


@both_families
def test_closed_form_matches_quadrature_in_2d(family):
    x, weights = make_quadrature_grid(1201, limit=1e5)
    points, grid_weights = torch.cartesian_prod(x, x), torch.outer(weights, weights).flatten()
    q, p = (
        family(5, make_float64(0.7, -1), make_float64(0.5, 2)),
        family(5, make_float64(0, 0.4), make_float64(1.5, 0.8)),
    )
    expected = integrate_divergence(
        q.log_prob(points), p.log_prob(points), grid_weights, -family.power / 7
    )
    assert gamma_divergence(q, p).item() == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize(("family", "limit"), [(SymPareto, Laplace), (MultivariateT, Normal)])
def test_closed_form_matches_torch_kl_at_large_nu_in_float32(family, limit):
    loc, scale = torch.randn(4, 3), torch.rand(4, 3) + 0.2
    value = gamma_divergence(family(1e7, loc, scale), family(1e7, torch.ones(3), 2.0))
    torch.testing.assert_close(value, kl_divergence(limit(loc, scale), limit(1, 2)).sum(1))


def test_closed_form_matches_the_reference_regulariser():
    loss = GammaLoss(2, 2, nu=3.1, sigma=0.5)
    q, alternative = (loss.encoder(make_float64(0, 0), s) for s in (make_float64(0.3, 1.7), loss.k))
    assert gamma_divergence(q, alternative).item() == pytest.approx(1.90298678, rel=1e-7)


@both_families
def test_gradients_match_finite_differences(family):
    def compute_divergence(loc, scale):
        return gamma_divergence(
            family(4, loc, scale), family(4, make_float64(0, 1), make_float64(1, 2))
        )

    inputs = make_float64(1, -2).requires_grad_(), make_float64(0.5, 3).requires_grad_()
    assert torch.autograd.gradcheck(compute_divergence, inputs)


@pytest.mark.parametrize(
    ("q", "p", "message"),
    [
        (SymPareto(3, [0.0]), MultivariateT(3, [0.0]), "SymPareto and MultivariateT"),
        (Normal(0, 1), Normal(0, 1), "got Normal"),
        (SymPareto(3, [0.0]), SymPareto(4, [0.0]), "same df"),
        (SymPareto(3, [0.0]), SymPareto(3, [0.0, 0.0]), "same event shape"),
        (MultivariateT(2, [0.0]), MultivariateT(2, [1.0]), "above 2"),
    ],
)
def test_distributions_without_a_closed_form_are_rejected(q, p, message):
    with pytest.raises(InputError, match=message):
        gamma_divergence(q, p)


X, WEIGHTS = make_quadrature_grid(40_001)
NU = 3.1
GAMMA = -1 / (NU + 1)


def compute_log_density(loc, scale):
    return SymPareto(NU, X.new_tensor([loc]), scale).log_prob(X[:, None])


@given(st.floats(0.1, 5), wide_scales, wide_scales)
def test_divergence_is_positive_unless_the_distributions_are_equal(loc, first, second):
    q, p = compute_log_density(loc, first), compute_log_density(0, second)
    assert integrate_divergence(q, p, WEIGHTS, GAMMA) > 1e-6
    assert integrate_divergence(q, q, WEIGHTS, GAMMA).abs() < 1e-12


def test_regulariser_is_the_gamma_divergence_by_quadrature():
    """R = 2α·D_γ(q₀‖p_alt), with α = 0.198684774 for these settings."""
    loss = GammaLoss(2, 2, nu=3.1, sigma=0.5, latent_power=1, data_power=2)
    x, weights = make_quadrature_grid(1501, limit=1e6)
    grid, grid_weights = torch.cartesian_prod(x, x), torch.outer(weights, weights).flatten()
    scale = x.new_tensor([0.3, 1.7])
    log_q, log_p = (
        SymPareto(loss.encoder_df, 0 * scale, s).log_prob(grid) for s in (scale, loss.k)
    )
    divergence = integrate_divergence(log_q, log_p, grid_weights, loss.gamma).item()
    assert divergence == pytest.approx(1.90298678, rel=3e-3)
    value = loss.regulariser(loss.encoder(0 * scale, scale)).item()
    assert value == pytest.approx(0.756189, abs=1e-6)
    assert value == pytest.approx(2 * 0.198684774 * divergence, rel=3e-3)


def test_divergence_tends_to_kl():
    x, weights = make_quadrature_grid(limit=30)
    q, p = Normal(x.new_tensor(0.5), 0.8), Normal(x.new_tensor(0.0), 1.5)
    value = integrate_divergence(q.log_prob(x), p.log_prob(x), weights, -1e-6)
    assert value.item() == pytest.approx(kl_divergence(q, p).item(), rel=1e-4)


@given(wide_scales, wide_scales, st.floats(0, 1))
def test_geodesic_between_centered_distributions_stays_in_the_family(first, second, t):
    path = compute_gamma_geodesic(
        compute_log_density(0, first), compute_log_density(0, second), WEIGHTS, GAMMA, t
    )
    scale = 0.5 / path.max().exp().item()  # the peak of a symPareto density is 1/(2s)
    torch.testing.assert_close(path, compute_log_density(0, scale), atol=1e-4, rtol=0)


def test_geodesic_between_locations_leaves_the_family():
    path = compute_gamma_geodesic(
        compute_log_density(-2, 1), compute_log_density(2, 1), WEIGHTS, GAMMA, 0.5
    )
    assert (path.exp() * WEIGHTS).sum().item() == pytest.approx(1)
    assert path[X.abs() < 2].std() < 1e-9  # a plateau, where a symPareto density has a peak


KL_PAIRS = [(SymPareto, Laplace), (SymPareto, Normal), (MultivariateT, Normal)]


@pytest.mark.parametrize(("family", "base"), KL_PAIRS)
@given(df=st.floats(3, 50), loc=locations, scale=scales, p_scale=scales)
def test_kl_to_light_tails_matches_quadrature(family, base, df, loc, scale, p_scale):
    q = family(df, make_float64(0.0), scale)
    p = Independent(base(make_float64(loc), p_scale), 1)
    nodes, weights = make_quadrature_grid(40_001)
    log_q, log_p = q.log_prob(nodes[:, None]), p.log_prob(nodes[:, None])
    expected = (weights * log_q.exp() * (log_q - log_p)).sum()
    torch.testing.assert_close(kl_divergence(q, p), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("family", "base"), KL_PAIRS)
def test_kl_of_a_batch_of_matrix_events_matches_monte_carlo(family, base):
    q = family(torch.tensor([8.0, 30]), torch.randn(2, 2, 3), 0.3 + torch.rand(3), event_dims=2)
    p, z = Independent(base(torch.randn(2, 3), 1.5), 2), q.sample((50_000,))
    expected = (q.log_prob(z) - p.log_prob(z)).mean(0)
    torch.testing.assert_close(kl_divergence(q, p), expected, atol=0, rtol=0.02)


@pytest.mark.parametrize(("family", "base"), KL_PAIRS)
def test_kl_is_infinite_without_the_moment(family, base):
    order = 2 if base is Normal else 1
    q = family(torch.tensor([0.5, order, order + 0.1]), torch.zeros(2))
    divergences = kl_divergence(q, Independent(base(torch.zeros(2), 1.0), 1))
    assert divergences.isposinf().tolist() == [True, True, False]


def test_kl_without_a_closed_form_is_not_implemented():
    zeros = torch.zeros(2)
    for p in (MultivariateT(4, zeros), Independent(Laplace(zeros, 1.0), 1)):
        with pytest.raises(NotImplementedError):
            kl_divergence(MultivariateT(4, zeros), p)
    with pytest.raises(InputError, match="same event shape"):
        kl_divergence(SymPareto(4, zeros), Independent(Normal(torch.zeros(1), 1.0), 1))
