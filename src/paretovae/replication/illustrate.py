"""The illustrate step: the arrays of the three figures about the symPareto distribution."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from paretovae._support.files import stage_directory
from paretovae._support.randomness import use_seed
from paretovae.distributions import MultivariateT, SymPareto, sample_standard_noise
from paretovae.divergence import compute_gamma_geodesic, make_quadrature_grid

ORIGIN = torch.zeros(1, dtype=torch.float64)


def compute_illustrations(
    seed: int,
    nu: float,
    scatter_points: int,
    ccdf_nus: list[float],
    ccdf_points: int,
    locations: list[float],
    scales: list[float],
    illustrations: Path,
) -> None:
    """Write one .npz file for each figure to the directory `illustrations`."""
    with stage_directory(illustrations) as directory, use_seed(seed):
        figures = {
            "sympareto_scatter": _compute_scatter(nu, scatter_points),
            "sympareto_ccdf": _compute_ccdfs(ccdf_nus, ccdf_points),
            "gamma_flat": _compute_geodesics(nu, locations, scales),
        }
        for name, values in figures.items():
            arrays = {key: np.asarray(value) for key, value in values.items()}
            np.savez(directory / f"{name}.npz", allow_pickle=False, **arrays)


def _compute_scatter(nu: float, sample_size: int) -> dict[str, object]:
    """Samples of the bivariate symPareto, t and normal, and their log-densities on a grid."""
    zeros, axis = ORIGIN.expand(2), torch.linspace(-8, 8, 321, dtype=torch.float64)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)
    normal = torch.distributions.MultivariateNormal(zeros, torch.eye(2, dtype=torch.float64))
    distributions = (SymPareto(nu, zeros), MultivariateT(nu, zeros), normal)
    samples = torch.stack([distribution.sample((sample_size,)) for distribution in distributions])
    log_probs = torch.stack(
        [distribution.log_prob(x) for distribution, x in zip(distributions, samples, strict=True)]
    )
    return {
        "nu": nu,
        "axis": axis,
        "samples": samples,
        "log_densities": torch.stack(
            [distribution.log_prob(grid) for distribution in distributions]
        ),
        # The contours that enclose 90% and 50% of each sample.
        "levels": log_probs.quantile(log_probs.new_tensor([0.1, 0.5]), dim=1).T,
    }


def _compute_ccdfs(nus: list[float], sample_size: int) -> dict[str, object]:
    """P(|X| > t) = (1 + t/ν)^(−ν) and its limit e^(−t), in closed form and from samples."""
    t = torch.logspace(-1, 3, 201, dtype=torch.float64)
    samples = [SymPareto(nu, ORIGIN).sample((sample_size,)) for nu in nus]
    samples.append(sample_standard_noise(samples[0], power=1))
    ranks = [torch.searchsorted(sample.abs().flatten().sort().values, t) for sample in samples]
    closed_forms = [(1 + t / nu) ** -nu for nu in nus] + [torch.exp(-t)]
    return {
        "nus": np.array(nus, float),
        "count": sample_size,
        "t": t,
        "closed": torch.stack(closed_forms),
        "empirical": 1 - torch.stack(ranks).double() / sample_size,
    }


def _compute_geodesics(nu: float, locations: list[float], scales: list[float]) -> dict[str, object]:
    """γ-geodesics between two symPareto distributions: at `locations`, and with both at 0."""
    x, cell_widths = make_quadrature_grid()
    gamma, times = -1 / (nu + 1), np.linspace(0, 1, 41)

    def compute_log_density(loc: float, scale: float) -> Tensor:
        return SymPareto(nu, ORIGIN + loc, scale).log_prob(x[:, None])

    def interpolate_densities(start: Tensor, end: Tensor) -> Tensor:
        return torch.stack(
            [compute_gamma_geodesic(start, end, cell_widths, gamma, t) for t in times]
        )

    def compute_coordinates(log_densities: Tensor) -> Tensor:
        """The mean, E|X − mean|, and the total variation from the symPareto that matches both."""
        mass = log_densities.exp() * cell_widths
        mean = mass @ x
        deviation = (mass * (x - mean[:, None]).abs()).sum(1)
        matched = SymPareto(nu, mean[:, None], deviation[:, None] * (nu - 1) / nu)
        matched_mass = matched.log_prob(x[:, None, None]).T.exp() * cell_widths
        total_variation = (matched_mass - mass).abs().sum(1) / 2
        return torch.stack([mean, deviation, total_variation], dim=1)

    shifted = interpolate_densities(*map(compute_log_density, locations, scales))
    centred = interpolate_densities(*(compute_log_density(0, scale) for scale in scales))
    scale_range = min(scales) / 2, max(scales) * 1.5
    families = [
        interpolate_densities(*(compute_log_density(loc, scale) for scale in scale_range))
        for loc in (*locations, 0)
    ]
    return {
        "nu": nu,
        "gamma": gamma,
        "locations": np.array(locations, float),
        "x": x,
        "across": shifted.exp(),
        "centred": centred.exp(),
        "across_coordinates": compute_coordinates(shifted),
        "centred_coordinates": compute_coordinates(centred),
        "family_coordinates": torch.stack([compute_coordinates(family) for family in families]),
    }
