"""Adam and, for convolution kernels, Muon (Jordan et al., 2024).

The classes in `torch.optim` import the compiler, which takes longer than training a small model.
Its Muon accepts only matrices and computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

BETAS = (0.9, 0.99)
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
MIN_MUON_FAN_IN = 16  # a smaller kernel has too few singular values to benefit
MUON_GROUP_WIDTH = 64  # kernels are batched if their row counts share an interval of this width


class Optimizer:
    """Adam for all trainable parameters, except that `use_muon` selects Muon for kernels.

    The learning rates are tensors, since a CUDA graph would freeze a Python number. For a stack,
    they and `weight_decay` have one value per run, which is broadcast with each parameter.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        use_muon: bool = False,
        weight_decay: Tensor | None = None,
    ) -> None:
        self.weight_decay = weight_decay
        adam_parameters, kernel_groups = [], defaultdict(list)
        for parameter in parameters:
            if not parameter.requires_grad:
                continue
            if use_muon and parameter.dim() == 4 and parameter[0].numel() >= MIN_MUON_FAN_IN:
                kernel_groups[(len(parameter) - 1) // MUON_GROUP_WIDTH].append(parameter)
            else:
                adam_parameters.append(parameter)
        self.adam = Adam(adam_parameters)
        self.muons = [Muon(kernels) for kernels in kernel_groups.values()]
        self.parameters = adam_parameters + [k for muon in self.muons for k in muon.kernels]

    def get_state(self) -> list[Tensor]:
        return [*self.adam.get_state(), *(muon.momentum for muon in self.muons)]

    def step(self, loss: Tensor, learning_rate: Tensor, muon_learning_rate: Tensor) -> None:
        """Differentiate `loss` and update the parameters."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            if self.weight_decay is not None:
                gradients = tuple(
                    gradient.addcmul(parameter, self.weight_decay)
                    for gradient, parameter in zip(gradients, self.parameters, strict=True)
                )
            by_parameter = dict(zip(self.parameters, gradients, strict=True))
            self.adam.step([by_parameter[p] for p in self.adam.parameters], learning_rate)
            for muon in self.muons:
                muon.step([by_parameter[kernel] for kernel in muon.kernels], muon_learning_rate)


class Adam:
    """Torch's fused Adam, with a scalar learning rate or one for each run of a stack."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self.first_moments = [torch.zeros_like(p) for p in parameters]
        self.second_moments = [torch.zeros_like(p) for p in parameters]
        self.step_counts = [p.new_zeros((), dtype=torch.float32) for p in parameters]

    def get_state(self) -> list[Tensor]:
        return self.first_moments + self.second_moments + self.step_counts

    def step(self, gradients: Sequence[Tensor], learning_rate: Tensor) -> None:
        if learning_rate.dim() == 0:
            self._update_tensors(self.parameters, gradients, learning_rate)
            return
        # The kernel takes one learning rate, so compute unit updates and scale them by run.
        updates = [torch.empty_like(parameter) for parameter in self.parameters]
        torch._foreach_zero_(updates)
        self._update_tensors(updates, gradients, 1.0)
        torch._foreach_addcmul_(self.parameters, updates, [learning_rate] * len(updates))

    def _update_tensors(
        self, tensors: list[Tensor], gradients: Sequence[Tensor], learning_rate: Tensor | float
    ) -> None:
        # The fused kernel ignores strides, so a gradient must have its parameter's memory layout.
        aligned_gradients = [
            gradient
            if gradient.stride() == tensor.stride()
            else torch.empty_like(tensor).copy_(gradient)
            for gradient, tensor in zip(gradients, tensors, strict=True)
        ]
        adam(
            tensors,
            aligned_gradients,
            exp_avgs=self.first_moments,
            exp_avg_sqs=self.second_moments,
            max_exp_avg_sqs=[],
            state_steps=self.step_counts,
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


class Muon:
    """Orthogonalized Nesterov momentum, for convolution kernels as one batch of matrices.

    The matrices are padded to one shape with zeros, which the orthogonalization preserves.
    """

    def __init__(self, kernels: list[Tensor]) -> None:
        self.kernels = kernels
        row_count = max(len(kernel) for kernel in kernels)
        column_count = max(kernel[0].numel() for kernel in kernels)
        self.momentum = kernels[0].new_zeros(len(kernels), row_count, column_count)
        # The gradients, and then the updates. The views are shaped like the kernels.
        self.matrices = torch.zeros_like(self.momentum)
        self.views = [
            matrix[: len(kernel), : kernel[0].numel()]
            .view(kernel.movedim(1, -1).shape)
            .movedim(-1, 1)
            for matrix, kernel in zip(self.matrices, kernels, strict=True)
        ]

    def step(self, gradients: Sequence[Tensor], learning_rate: Tensor) -> None:
        torch._foreach_copy_(self.views, list(gradients))
        self.momentum.lerp_(self.matrices, 1 - BETAS[0])
        nesterov = self.matrices.lerp_(self.momentum, BETAS[0])
        torch.mul(orthogonalize_matrices(nesterov), learning_rate, out=self.matrices)
        torch._foreach_sub_(self.kernels, self.views)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values towards 1 by four iterations of X ← aX + (bA + cA²)X, A = XXᵀ."""
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
