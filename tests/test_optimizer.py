import pytest
import torch
from examples import ARCHITECTURES, create_small_batches, create_small_model

from paretovae.training.optimizer import BETAS, Optimizer, orthogonalize_matrices

LEARNING_RATE = torch.tensor(0.01)


# A bias before batch normalization has no gradient, and Adam then magnifies rounding errors.
@pytest.mark.parametrize("network", [n for n in ARCHITECTURES if n not in ("flat", "t3vae")])
def test_adam_matches_torch(network):
    actual, expected = create_small_model(network, "ae"), create_small_model(network, "ae")
    batch = next(create_small_batches(network).in_order(8))
    optimizer = Optimizer(actual.parameters())
    reference = torch.optim.Adam(expected.parameters(), 0.01, BETAS)
    for _ in range(5):
        optimizer.step(actual.loss(batch, batch), LEARNING_RATE, torch.zeros(()))
        reference.zero_grad()
        expected.loss(batch, batch).backward()
        reference.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalization_preserves_singular_vectors_and_normalizes_singular_values(shape):
    matrix = torch.randn(shape)
    u, _, vt = torch.linalg.svd(matrix, full_matrices=False)
    core = u.T @ orthogonalize_matrices(matrix[None])[0] @ vt.T
    torch.testing.assert_close(core, core.diag().diag(), atol=1e-4, rtol=0)
    assert ((core.diag() - 1).abs() < 0.35).all()


def test_batched_muon_matches_nesterov_momentum_on_each_kernel():
    shapes = [(3, 4, 2, 2), (8, 5, 3, 3), (70, 16, 1, 1)]
    kernels = [torch.randn(shape).double().requires_grad_() for shape in shapes]
    expected = [kernel.detach().clone() for kernel in kernels]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    optimizer = Optimizer(kernels, use_muon=True)
    for _ in range(3):
        loss = sum(kernel.sin().sum() for kernel in kernels)
        optimizer.step(loss, torch.zeros(()), LEARNING_RATE)
        for kernel, momentum in zip(expected, momenta, strict=True):
            momentum.mul_(BETAS[0]).add_(kernel.cos())
            direction = (kernel.cos() + BETAS[0] * momentum).flatten(1)
            kernel -= LEARNING_RATE * orthogonalize_matrices(direction[None]).view_as(kernel)
    torch.testing.assert_close(kernels, expected)


def test_frozen_and_unused_parameters_are_unchanged():
    used, unused, frozen = (torch.ones(2, requires_grad=flag) for flag in (True, True, False))
    Optimizer([used, unused, frozen]).step((used * frozen).sum(), LEARNING_RATE, LEARNING_RATE)
    assert torch.cat([used, unused, frozen]).tolist() == pytest.approx([0.99] * 2 + [1] * 4)
