import math

import pytest
import torch
from examples import OBJECTIVES, REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torch.distributions import Laplace, Normal, kl_divergence

from paretovae.losses import GammaLoss
from paretovae.registry import HAS_HEAVY_TAILS, REGULARISERS
from paretovae.settings import Objective

POWERS = [(1, 1), (1, 2), (2, 1), (2, 2)]
LOC = torch.tensor([0.8, -2.5, 0.01], dtype=torch.float64)
SCALE = torch.tensor([0.05, 1, 3], dtype=torch.float64)


def make_loss(case, m, form="bound"):
    return GammaLoss.from_objective(
        Objective(case["p"], case["r"], form, case["nu"], case["sigma"]), case["n"], m
    )


def compute_regulariser(loss, loc, scale):
    return loss.regulariser(loss.encoder(loc, scale))


def compute_normalized_regulariser(loss, loc, log_scale):
    return loss.formula.compute_regulariser(loc, log_scale)


@pytest.mark.parametrize("case", REFERENCE["constants"])
def test_constants_match_reference(case):
    loss = make_loss(case, case["m"])
    expected = (case["gamma"], case["encoder_df"], case["k"])
    assert (loss.gamma, loss.encoder_df, loss.k) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(("dtype", "rel"), [(torch.float64, 1e-9), (torch.float32, 2e-6)])
@pytest.mark.parametrize(("form", "key"), [("bound", "paper"), ("exact", "exact")])
@pytest.mark.parametrize("case", REFERENCE["regulariser"])
def test_regulariser_matches_reference(case, form, key, dtype, rel):
    loc, scale = (torch.tensor(case[name], dtype=dtype) for name in ("loc", "scale"))
    value = compute_regulariser(make_loss(case, len(loc), form), loc, scale)
    assert value.item() == pytest.approx(case[key], rel=rel)


@pytest.mark.parametrize("form", ["bound", "exact"])
@pytest.mark.parametrize(("p", "r"), POWERS)
def test_float32_is_accurate_at_large_n_and_nu_together(p, r, form):
    loss = GammaLoss.from_objective(Objective(p, r, form, nu=1e6), 20_000, 64)
    loc, log_scale = 0.3 * torch.randn(2, 10, 64)
    double = compute_normalized_regulariser(loss, loc.double(), log_scale.double())
    torch.testing.assert_close(
        compute_normalized_regulariser(loss, loc, log_scale).double(), double, rtol=2e-6, atol=0
    )


def test_exact_form_replaces_the_triangle_bound_by_the_monte_carlo_mean():
    bound, exact = (
        GammaLoss.from_objective(Objective(1, 2, form, nu=5), 2, 3) for form in ("bound", "exact")
    )
    z = bound.encoder(LOC, SCALE).sample((400_000,))
    expected = (z.abs() - LOC.abs() - (z - LOC).abs()).sum(-1).mean()
    difference = compute_regulariser(exact, LOC, SCALE) - compute_regulariser(bound, LOC, SCALE)
    assert difference.item() == pytest.approx(expected.item(), abs=0.01)


@pytest.mark.parametrize(("p", "family"), [(1, Laplace), (2, Normal)])
@pytest.mark.parametrize(("form", "rel"), [("kl", 1e-12), ("exact", 1e-5)])
def test_regulariser_matches_torch_kl_at_large_nu(p, family, form, rel):
    kl = kl_divergence(family(LOC, SCALE), family(0 * LOC, 1)).sum()
    value = (
        compute_regulariser(
            GammaLoss.from_objective(Objective(p, 2, form, nu=1e8), 2, 3), LOC, SCALE
        )
        / p
    )
    assert value.item() == pytest.approx(kl.item(), rel=rel)


@pytest.mark.parametrize(
    ("objective", "kl_weight"),
    [
        (Objective(1, 2, "kl"), 1),
        (Objective(1, 2, "exact", 1e8), 0.5),
        (Objective(1, 1, "exact", 1e8), 1),
        (Objective(1, 2, "kl", weight=3), 3),
    ],
)
def test_weight_of_the_kl_in_the_loss(objective, kl_weight):
    kl = kl_divergence(Laplace(LOC, SCALE), Laplace(0 * LOC, 1)).sum().item()
    loss, x = GammaLoss.from_objective(objective, 2, 3), LOC.new_zeros(2)
    assert loss(x, x, loss.encoder(LOC, SCALE)).item() == pytest.approx(kl_weight * kl, rel=1e-5)


@pytest.mark.parametrize(("p", "r"), POWERS)
def test_prior_times_decoder_is_the_joint(p, r):
    nu, sigma, n, m = 3.1, 0.6, 4, 3
    loss = GammaLoss.from_objective(Objective(p, r, nu=nu, sigma=sigma), n, m)
    z, x = (3 * torch.randn(20, size, dtype=torch.float64) for size in (m, n))
    log_joint = loss.prior(z).log_prob(z) + loss.decoder(0 * x, z).log_prob(x)
    energy = z.abs().pow(p).sum(1) + (x / sigma).abs().pow(r).sum(1)
    log_kernel = -((nu + m) / p + n / r) * torch.log1p(energy / nu)
    assert (log_joint - log_kernel).std() < 1e-10


@pytest.mark.parametrize("name", ["pareto", "t3vae", "lvae", "vae"])
def test_encoder_noise_follows_the_encoder_distribution(name):
    loss, zeros = GammaLoss.from_objective(OBJECTIVES[name], 2, 3), torch.zeros(50_000, 3)
    samples = loss.encoder_noise(zeros), loss.encoder(zeros, zeros + 1).sample()
    assert ks_2samp(*(tensor.abs().sum(1) for tensor in samples)).pvalue > 0.001


@given(
    st.sampled_from(POWERS),
    st.sampled_from(["bound", "exact", "kl"]),
    st.floats(2.05, 1e4),
    st.integers(1, 20_000),
    st.lists(st.tuples(st.floats(-30, 30), st.floats(-8, 2)), min_size=1, max_size=6),
)
def test_regulariser_is_never_negative_and_vanishes_at_k(powers, form, nu, n, pairs):
    loss = GammaLoss.from_objective(Objective(*powers, form, nu), n, len(pairs))
    loc, log_scale = torch.tensor(pairs, dtype=torch.float64).T
    assert compute_normalized_regulariser(loss, loc, log_scale) >= -1e-12
    assert compute_normalized_regulariser(loss, 0 * loc, 0 * log_scale) == 0


@pytest.mark.parametrize("name", sorted(OBJECTIVES.keys() - {"ae"}))
def test_gradients_match_finite_differences(name):
    inputs = (LOC.clone().requires_grad_(), SCALE.log().requires_grad_())
    assert torch.autograd.gradcheck(
        GammaLoss.from_objective(OBJECTIVES[name], 5, 3).formula.compute_regulariser, inputs
    )


@pytest.mark.parametrize(
    ("p", "nu"), [(1, 0), (1, -1), (1, 1), (2, 2), (1, math.nan), (2, math.inf)]
)
def test_out_of_range_nu_is_rejected_with_its_bound(p, nu):
    with pytest.raises(ValueError, match=f"nu must be finite and above {p}"):
        Objective(latent_power=p, nu=nu)


@pytest.mark.parametrize(("name", "is_heavy_tailed"), HAS_HEAVY_TAILS.items())
def test_builtin_regulariser_is_registered_with_its_declared_tails(name, is_heavy_tailed):
    assert REGULARISERS[name].options["heavy_tailed"] == is_heavy_tailed
