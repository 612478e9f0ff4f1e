import math

import numpy as np
import pytest
import torch
from examples import REFERENCE
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from paretovae import MultivariateT, SymPareto, gamma_divergence
from paretovae.distributions import FAMILIES

both_families = pytest.mark.parametrize("family", [SymPareto, MultivariateT])


def make_float64(*values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.mark.parametrize(("dtype", "rel"), [(torch.float64, 1e-8), (torch.float32, 1e-6)])
@pytest.mark.parametrize("case", REFERENCE["log_density"])
def test_log_density_matches_reference(case, dtype, rel):
    loc, scale, x = (torch.tensor(case[key], dtype=dtype) for key in ("loc", "scale", "x"))
    value = FAMILIES[case["p"]](case["nu"], loc, scale).log_prob(x)
    assert value.dtype == dtype
    assert value.item() == pytest.approx(case["value"], rel=rel)


@given(st.floats(0.3, 200), st.lists(st.floats(-50, 50), min_size=1, max_size=5))
def test_multivariate_t_matches_scipy(nu, x):
    scale = np.linspace(0.5, 2, len(x))
    expected = stats.multivariate_t(np.ones(len(x)), np.diag(scale**2), df=nu).logpdf(x)
    value = MultivariateT(nu, 1.0, torch.tensor(scale)).log_prob(make_float64(*x))
    assert value.item() == pytest.approx(expected, abs=1e-9)


@both_families
def test_marginal_is_in_the_same_family(family):
    joint = family(2.2, make_float64(0, 0), make_float64(0.7, 3))
    half, _ = integrate.quad(lambda y: joint.log_prob(make_float64(1.3, y)).exp().item(), 0, np.inf)
    marginal = family(2.2, make_float64(0), make_float64(0.7)).log_prob(make_float64(1.3)).exp()
    assert 2 * half == pytest.approx(marginal.item(), rel=1e-7)


@pytest.mark.parametrize("nu", [0.7, 3.1, 40])
def test_samples_match_marginal_and_norm_distributions(nu):
    x = SymPareto(nu, torch.zeros(3), 2.0).sample((100_000,)).numpy()
    assert stats.kstest(np.abs(x[:, 0]), stats.lomax(nu, scale=2 * nu).cdf).pvalue > 0.001
    assert (x > 0).mean() == pytest.approx(0.5, abs=0.005)
    # The norms have these distributions only if the coordinates share W.
    assert stats.kstest(np.abs(x).sum(1) / (2 * nu), stats.betaprime(3, nu).cdf).pvalue > 0.001
    t = MultivariateT(nu, torch.zeros(3), 2.0).sample((100_000,)).numpy()
    assert stats.kstest((t**2).sum(1) / 12, stats.f(3, nu).cdf).pvalue > 0.001


@both_families
def test_moments_and_entropy_match_monte_carlo(family):
    distribution = family(9.0, make_float64(1, -2), make_float64(0.5, 2))
    x = distribution.sample((400_000,))
    torch.testing.assert_close(x.mean(0), distribution.mean, atol=0.02, rtol=0)
    torch.testing.assert_close(x.var(0), distribution.variance, rtol=0.03, atol=0)
    torch.testing.assert_close(
        -distribution.log_prob(x).mean(), distribution.entropy(), atol=0.01, rtol=0
    )


@both_families
def test_shapes_and_undefined_moments(family):
    distribution = family(1.5, torch.zeros(5, 3), 1)
    assert distribution.log_prob(torch.ones(3)).shape == (5,)
    assert distribution.variance.isinf().all()
    assert distribution.expand((7, 5)).sample((2,)).shape == (2, 7, 5, 3)
    assert family(torch.tensor([2.0, 3.0]), [0, 0, 0]).batch_shape == (2,)
    assert family(1, torch.zeros(2)).mean.isnan().all()


@both_families
@pytest.mark.parametrize("nu", [0, -1, math.nan, math.inf])
def test_out_of_range_df_is_rejected(family, nu):
    with pytest.raises(ValueError, match="above 0"):
        family(nu, torch.zeros(2), torch.ones(2))


@both_families
@pytest.mark.parametrize("nu", [3.1, 1e6])
def test_float32_is_accurate_in_20000_dimensions(family, nu):
    x = torch.randn(20_000)
    single = family(nu, torch.zeros(20_000), 0.7).log_prob(x)
    double = family(nu, torch.zeros(20_000, dtype=torch.float64), 0.7).log_prob(x.double())
    assert single.item() == pytest.approx(double.item(), rel=1e-6)


@both_families
def test_gradients_match_finite_differences(family):
    def compute_log_prob(nu, loc, scale):
        return family(nu, loc, scale).log_prob(make_float64(0.3, -4))

    nu, loc, scale = (
        tensor.requires_grad_()
        for tensor in (make_float64(2.5), make_float64(1, 2), make_float64(0.5, 3))
    )
    assert torch.autograd.gradcheck(compute_log_prob, (nu, loc, scale))


def test_sampling_is_reparameterised_in_all_three_parameters():
    nu, loc, scale = (make_float64(value).requires_grad_() for value in (6, 0, 2))
    x = SymPareto(nu, loc, scale).rsample((400_000,))
    # E|x| + E x = sν/(ν−1) + μ at μ = 0
    gradients = torch.autograd.grad((x.abs() + x).mean(), (nu, loc, scale))
    assert [g.item() for g in gradients] == pytest.approx([-2 / 25, 1, 6 / 5], rel=0.03)


@both_families
@pytest.mark.parametrize(("nu", "dtype"), [(0.1, torch.float32), (0.01, torch.float64)])
@pytest.mark.parametrize("scale", [1e-6, 1.0])
def test_every_finite_sample_has_a_finite_log_density(family, nu, dtype, scale):
    distribution = family(nu, torch.zeros(2, dtype=dtype), scale)
    x = distribution.sample((300_000,))
    assert distribution.log_prob(x[x.isfinite().all(1)]).isfinite().all()


@pytest.mark.parametrize("x", [1e9, 1e10, 1e20, 3e38])
def test_float32_tail_density_and_gradient_match_scipy(x):
    point = torch.tensor([x], requires_grad=True)
    t = MultivariateT(0.1, torch.zeros(1), 0.01).log_prob(point)
    assert t.item() == pytest.approx(stats.t(0.1, scale=0.01).logpdf(x), rel=1e-6)
    assert torch.autograd.grad(t, point)[0].item() * x == pytest.approx(-1.1, rel=1e-4)
    pareto = SymPareto(0.1, torch.zeros(1), 0.01).log_prob(point).item()
    assert pareto == pytest.approx(stats.lomax(0.1, scale=0.001).logpdf(x) - np.log(2), rel=1e-6)


@both_families
def test_multidimensional_event_matches_flattened_event(family):
    loc, scale, x = torch.rand(3, 5, 2, 4) + 0.1
    shaped, flat = (
        family(3.0, loc, scale, event_dims=2),
        family(3.0, loc.flatten(1), scale.flatten(1)),
    )
    torch.testing.assert_close(shaped.log_prob(x), flat.log_prob(x.flatten(1)))
    torch.testing.assert_close(shaped.entropy(), flat.entropy())
    assert shaped.expand((7, 5)).sample().shape == (7, 5, 2, 4)


@both_families
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_log_prob_at_infinity_is_negative_infinity(family, dtype, scale):
    distribution = family(3.0, torch.zeros(2, dtype=dtype), scale, validate_args=False)
    points = [[math.inf, 0], [1, -math.inf], [math.inf, -math.inf], [math.nan, math.inf], [1, 2]]
    *infinite, undefined, finite = distribution.log_prob(torch.tensor(points, dtype=dtype)).tolist()
    assert infinite == [-math.inf] * 3
    assert math.isnan(undefined)
    assert math.isfinite(finite)


def test_log_prob_is_accurate_where_the_standardized_value_overflows():
    actual = SymPareto(3.0, torch.zeros(1), 1e-30).log_prob(torch.tensor([1e38]))
    expected = stats.lomax(3, scale=3e-30).logpdf(1e38) - np.log(2)
    assert actual.item() == pytest.approx(expected, rel=1e-6)


@both_families
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int32, torch.uint8])
@pytest.mark.parametrize("nu", [3.1, 1e6])
def test_half_and_integer_parameters_match_float64(family, dtype, nu):
    tensors = torch.randint(1, 256, (3, 20_000))

    def compute_outputs(loc, scale, x):
        q, p = family(nu, loc, scale), family(nu, x, scale)
        return q.log_prob(x), q.entropy(), q.variance, gamma_divergence(q, p)

    actual, expected = compute_outputs(*tensors.to(dtype)), compute_outputs(*tensors.double())
    torch.testing.assert_close(actual, expected, check_dtype=False, rtol=1e-5, atol=0)


@both_families
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_samples_are_rounded_float32_samples(family, dtype):
    loc = torch.zeros(2, dtype=dtype, requires_grad=True)
    torch.manual_seed(1)
    actual = family(3.1, loc, 2).rsample((100,))
    torch.manual_seed(1)
    expected = family(3.1, torch.zeros(2), 2).sample((100,)).to(dtype)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert torch.autograd.grad(actual.sum(), loc)[0].tolist() == [100, 100]
