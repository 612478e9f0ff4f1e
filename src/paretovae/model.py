"""The model class. ParetoVAE, t³VAE, LVAE, VAE and AE differ only in their `Objective`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paretovae._support.arrays import require_positive_integer
from paretovae._support.randomness import use_seed
from paretovae.bottleneck import StatelessBottleneck
from paretovae.conversion import NATIVE_TYPES, convert_array, convert_batch, is_scipy_sparse
from paretovae.distributions import LocationScale
from paretovae.errors import InputError
from paretovae.latent_mixture import sample_mixture
from paretovae.losses import GammaLoss
from paretovae.networks import build_network
from paretovae.networks.inpainting import InpaintingTarget
from paretovae.regularisers import Coefficient, LossTerms
from paretovae.settings import Architecture, Objective

INFERENCE_BATCH_SIZE = 256
MIN_FIT_ROWS = 5  # a fifth of the rows is held out, to choose the size of the mixture


class Autoencoder(nn.Module):
    """An encoder, a decoder and their loss.

    Its methods take arrays or tensors on any device, and return tensors on the model's device.
    A result tracks gradients only if the input is a tensor.

    Args:
        objective: the loss.
        architecture: the networks.
        seed: the seed of the initial weights, which do not depend on `objective`.

    Attributes:
        criterion: the `GammaLoss`, which also provides the distributions and constants.
        network: the encoder and the decoder, as one torch module.

    Examples:
        >>> model = Autoencoder(Objective(), Architecture("dense", [3], hidden=[8], latent=2))
        >>> model.decode(model.encode(torch.ones(5, 3)).rsample()).shape
        torch.Size([5, 3])
    """

    def __init__(self, objective: Objective, architecture: Architecture, seed: int = 0) -> None:
        super().__init__()
        self.objective, self.architecture, self.seed = objective, architecture, seed
        with use_seed(seed):
            self.network = build_network(architecture)
        n_features = math.prod(architecture.shape)
        criterion = GammaLoss.from_objective(objective, n_features, self.network.latent_size)
        self.bottleneck = StatelessBottleneck(criterion, architecture.latent_units == "normalized")

    @property
    def criterion(self) -> GammaLoss:
        return self.bottleneck.criterion

    def encode(self, batch: Any) -> LocationScale:
        """Compute q(z|x).

        Args:
            batch: examples of the architecture's shape, with a leading batch dimension: a tensor,
                an array, a DataFrame or a sparse matrix. Images are uint8, or floats in [0, 1].

        Returns:
            A torch distribution with `loc` and `scale`, of shape (rows, m). The plain autoencoder
            has a scale of 0.
        """
        with _limit_gradients(batch):
            loc, log_scale = self.compute_normalized_posterior(self._convert_batch(batch))
        unit = self.bottleneck.unit
        return self.bottleneck.make_posterior(unit * loc, unit * log_scale.exp())

    def decode(self, z: Any) -> Tensor:
        """Compute μ_θ(z).

        Args:
            z: one latent per row, as a tensor or an array.

        Returns:
            One output per latent. Images are floats in [0, 1].
        """
        latent, size = convert_array(z, "z").to(self._get_weights()), self.network.latent_size
        if latent.shape[-1:] != (size,) or (latent.dim() != 2 and len(self.architecture.shape) > 1):
            raise InputError(f"z must have shape (rows, {size}), got {tuple(latent.shape)}")
        with _limit_gradients(z):
            return self.network.decode(latent / self.bottleneck.unit)

    def reconstruct(self, batch: Any, sample: bool = True) -> Tensor:
        """Encode and decode a batch.

        Args:
            batch: as for `encode`.
            sample: whether to decode a sample of q(z|x), instead of its location.

        Returns:
            One output per example.
        """
        with _limit_gradients(batch):
            latent = self.compute_normalized_latent(self._convert_batch(batch), sample)
            return self.network.decode(latent)

    @torch.no_grad()
    def sample(self, count: int, data: Any = None) -> Tensor:
        """Decode new latents. The random numbers come from torch's default generator.

        Args:
            count: the number of examples.
            data: training examples, as for `encode`. The latents then follow a Gaussian mixture
                that is fitted to theirs, which gives better samples. Otherwise they follow the
                distribution that minimizes the regulariser, F_p(0, k, ν_q). Nothing ties a plain
                autoencoder's latents to that, so pass `data` for one.

        Returns:
            μ_θ(z) for each latent, without the decoder's noise.
        """
        require_positive_integer(count, "count")
        weights = self._get_weights()
        if data is None:
            scale = self.criterion.k / self.bottleneck.unit
            latents = scale * self.bottleneck.sample_standard(count, like=weights)
        else:
            latents = self._sample_fitted_latents(count, data).to(weights)
        return torch.cat([self.network.decode(z) for z in latents.split(INFERENCE_BATCH_SIZE)])

    def loss(
        self, batch: Any, target: Any, ramp: Coefficient = 1.0, noise: Tensor | None = None
    ) -> Tensor:
        """Compute the mean loss of a batch.

        Args:
            batch: the encoder's input.
            target: the expected output of the decoder.
            ramp: a warm-up factor on the regulariser.
            noise: a result of `criterion.encoder_noise`. By default it is sampled.

        Returns:
            A scalar.
        """
        batch, target = (
            x if isinstance(x, (*NATIVE_TYPES, InpaintingTarget)) else self._convert_batch(x)
            for x in (batch, target)
        )
        return self.compute_loss_terms(batch, target, ramp, noise).total.squeeze((-2, -1))

    def compute_loss_terms(
        self, batch: Any, target: Any, warmup_factor: Coefficient, noise: Tensor | None
    ) -> LossTerms:
        """The loss and its reconstruction term, each of shape (…, 1, 1)."""
        loc, log_scale = self.compute_normalized_posterior(batch)
        latent = self.bottleneck.sample_latent(loc, log_scale, noise)
        error = self.network.compute_error(latent, target, self.objective.data_power)
        return self.bottleneck.compute_loss_terms(error, loc, log_scale, warmup_factor, latent)

    def compute_normalized_posterior(self, batch: Any) -> tuple[Tensor, Tensor]:
        """The location and the log-scale of q(z|x) in the networks' units, z/`bottleneck.unit`."""
        return self.bottleneck.split_parameters(self.network.encode(batch))

    def compute_normalized_latent(self, batch: Any, sample: bool = True) -> Tensor:
        """A sample of q(z|x) in the networks' units, or its location if `sample` is false."""
        loc, log_scale = self.compute_normalized_posterior(batch)
        return self.bottleneck.sample_latent(loc, log_scale) if sample else loc

    def _sample_fitted_latents(self, count: int, data: Any) -> Tensor:
        data = data.tocsr() if is_scipy_sparse(data) else data
        shape = tuple(np.shape(data))
        if len(shape) < 2 or shape[0] < MIN_FIT_ROWS:
            raise InputError(f"data must have at least {MIN_FIT_ROWS} rows, got shape {shape}")
        starts = range(0, shape[0], INFERENCE_BATCH_SIZE)
        batches = (self._convert_batch(data[i : i + INFERENCE_BATCH_SIZE]) for i in starts)
        latents = torch.cat([self.compute_normalized_latent(batch).cpu() for batch in batches])
        shuffled = latents[torch.randperm(len(latents))].double().numpy()
        held_out, train = np.split(shuffled, [len(shuffled) // MIN_FIT_ROWS])
        seed = int(torch.randint(2**31, ()))
        return torch.from_numpy(sample_mixture(train, held_out, count, seed))

    def _convert_batch(self, batch: Any) -> Any:
        return convert_batch(batch, self.architecture, like=self._get_weights())

    def _get_weights(self) -> Tensor:
        """A tensor with the model's dtype and device."""
        return next(self.parameters())


def _limit_gradients(inputs: Any) -> torch.set_grad_enabled:
    """Disable gradients for an array, so that the result converts back to one."""
    return torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(inputs, NATIVE_TYPES))
