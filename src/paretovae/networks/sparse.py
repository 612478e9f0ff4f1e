"""Networks for sparse rows, whose squared error never materializes the dense output."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from paretovae.networks.base import Network
from paretovae.networks.dense import build_layers
from paretovae.settings import Architecture


class SparseRows(NamedTuple):
    """A CSR batch: row i has `values[offsets[i]:offsets[i + 1]]` in those `columns`."""

    columns: Tensor
    offsets: Tensor
    values: Tensor

    def matmul(self, matrix: Tensor) -> Tensor:
        """X @ matrix."""
        product: Tensor = _SparseProduct.apply(self, matrix)
        return product

    def transpose(self, width: int) -> "SparseRows":
        columns, order = self.columns.sort(stable=True)
        offsets = torch.searchsorted(columns, torch.arange(width + 1, device=columns.device))
        return SparseRows(self._compute_row_indices()[order], offsets, self.values[order])

    def to_dense(self, width: int) -> Tensor:
        dense = self.values.new_zeros(len(self.offsets) - 1, width)
        return dense.index_put_(
            (self._compute_row_indices(), self.columns), self.values, accumulate=True
        )

    def _compute_row_indices(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.values))


class Sparse(Network):
    """Perceptrons whose outer layers access only the non-zero entries of a row.

    The output is `features @ readout.T`. The last feature is 1, so its column is the bias.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        (n,), hidden, m = architecture.shape, architecture.hidden, architecture.latent
        self.latent_size = m
        self.embedding = nn.Parameter(0.01 * torch.randn(n, hidden[0]))
        self.bias = nn.Parameter(torch.zeros(hidden[0]))
        self.encoder, self.decoder = self._build_inner_layers(hidden, m)
        self.readout = nn.Parameter(torch.zeros(n, hidden[0] + 1))
        if not architecture.zero_readout:  # `nn.Linear`'s initialization
            nn.init.uniform_(self.readout, -(hidden[0] ** -0.5), hidden[0] ** -0.5)

    def _build_inner_layers(self, hidden: Sequence[int], m: int) -> tuple[nn.Module, nn.Module]:
        encoder = nn.Sequential(nn.ReLU(), *build_layers(*hidden, 2 * m)[:-1])
        return encoder, nn.Sequential(*build_layers(m, *reversed(hidden)))

    def encode(self, batch: SparseRows) -> Tensor:
        return super().encode(batch.matmul(self.embedding) + self.bias)

    def compute_features(self, latent: Tensor) -> Tensor:
        return nn.functional.pad(self.decoder(latent), (0, 1), value=1.0)

    def decode(self, latent: Tensor) -> Tensor:
        return self.compute_features(latent) @ self.readout.T

    def compute_error(self, latent: Tensor, target: SparseRows, power: int) -> Tensor:
        if power == 2:
            return compute_squared_error(target, self.compute_features(latent), self.readout)
        return super().compute_error(latent, target.to_dense(len(self.readout)), power)


class SparseLinear(Sparse):
    """A variant without ReLUs, which halve each unit's range. It can learn the PCA subspace."""

    def _build_inner_layers(self, hidden: Sequence[int], m: int) -> tuple[nn.Module, nn.Module]:
        encoder, decoder = nn.Linear(hidden[0], 2 * m), nn.Linear(m, hidden[0])
        # Orthogonal initialization preserves every direction, so none starts near zero.
        nn.init.orthogonal_(encoder.weight.data[:m])
        nn.init.orthogonal_(decoder.weight)
        return encoder, decoder


def compute_squared_error(x: SparseRows, h: Tensor, w: Tensor) -> Tensor:
    """‖X − HWᵀ‖² = ‖X‖² − 2⟨XW, H⟩ + ⟨WᵀW, HᵀH⟩."""
    gram: Tensor = _Gram.apply(w)
    return x.values.square().sum() - 2 * (x.matmul(w) * h).sum() + (gram * (h.T @ h)).sum()


class _SparseProduct(torch.autograd.Function):
    """XW. Its gradient XᵀG is a product of the same kind, and far faster than torch's default."""

    @staticmethod
    def forward(ctx: Any, x: SparseRows, w: Tensor) -> Tensor:
        ctx.x, ctx.width = x, len(w)
        return embedding_bag(
            x.columns,
            w.detach().contiguous(),
            x.offsets,
            mode="sum",
            per_sample_weights=x.values,
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.x.transpose(ctx.width).matmul(gradient)


class _Gram(torch.autograd.Function):
    """WᵀW, with one large product in its gradient where autograd would take two."""

    @staticmethod
    def forward(ctx: Any, w: Tensor) -> Tensor:
        ctx.save_for_backward(w)
        return w.T @ w

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (w,) = ctx.saved_tensors
        return w @ (gradient + gradient.T)
