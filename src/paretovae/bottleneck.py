"""The latent layer between an encoder and a decoder network.

The networks operate on the normalized latent z/k, so that all objectives start at the same scale.
"""

import math
from numbers import Integral

import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from paretovae._support.arrays import require_positive_integer
from paretovae.distributions import LocationScale, abs_power, make_distribution, promote_to_float
from paretovae.errors import InputError
from paretovae.losses import GammaLoss, split_shape
from paretovae.regularisers import Coefficient, LossTerms

# log(s_φ/k) is bounded to center ± radius. Unbounded, it diverges to NaN while the regulariser is
# off. It starts at the center, where the latent is nearly noise-free, so that the decoder uses it.
LOG_SCALE_CENTER, LOG_SCALE_RADIUS = -3.0, 5.0
MAX_PLAIN_LOG_SCALE = 20.0  # only keeps s² and 1/s² finite in float32
HUBER_THRESHOLD = 3.0  # at the first step, in standard deviations of the batch's values
MIN_MOMENTUM = 0.02  # the running statistics cover about the last 50 batches


class StatelessBottleneck(nn.Module):
    """Maps an encoder's output to latents and their loss. The caller supplies the warm-up factor.

    Latents are in the networks' units: z/`unit`, where `unit` is k if `is_normalized`, else 1.
    """

    def __init__(self, criterion: GammaLoss, is_normalized: bool = True) -> None:
        super().__init__()
        self.criterion, self.is_normalized = criterion, is_normalized
        self.unit = criterion.k if is_normalized else 1.0

    def split_parameters(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The location and the log-scale of q, from an encoder's output of shape (…, 2m)."""
        loc, raw_log_scale = features.chunk(2, dim=-1)
        if self.is_normalized:
            return loc, bound_log_scale(raw_log_scale)
        return loc, raw_log_scale.clamp(-MAX_PLAIN_LOG_SCALE, MAX_PLAIN_LOG_SCALE)

    def sample_latent(self, loc: Tensor, log_scale: Tensor, noise: Tensor | None = None) -> Tensor:
        """Reparameterize `noise`, a result of `criterion.encoder_noise`. None samples it."""
        if noise is None:
            noise = self.criterion.encoder_noise(loc)
        return loc.addcmul(log_scale.exp(), noise)

    def make_posterior(self, loc: Tensor, scale: Tensor) -> LocationScale:
        """q(z|x). A plain autoencoder never trains its scale output, and its scale is 0."""
        if self.criterion.objective.regulariser == "none":
            scale = torch.zeros_like(scale)
        return self.criterion.encoder(loc, scale, validate_args=False)

    def compute_loss_terms(
        self,
        error: Tensor,
        loc: Tensor,
        log_scale: Tensor,
        warmup_factor: Coefficient,
        latent: Tensor,
    ) -> LossTerms:
        """`LossFormula.compute_loss`, for arguments in the networks' units."""
        if not self.is_normalized:
            k = self.criterion.k
            loc, log_scale, latent = loc / k, log_scale - math.log(k), latent / k
        return self.criterion.formula.compute_loss(error, loc, log_scale, warmup_factor, latent)

    def sample_standard(self, count: int, like: Tensor) -> Tensor:
        """Sample `count` rows of F_p(0, 1, ν_q), with the dtype and device of `like`."""
        require_positive_integer(count, "count")
        criterion = self.criterion
        zeros = like.new_zeros(count, criterion.n_components)
        power = criterion.objective.latent_power
        standard = make_distribution(
            power, criterion.encoder_df, zeros, zeros + 1, validate_args=False
        )
        return standard.sample()


class Bottleneck(StatelessBottleneck):
    """A latent layer with the paper's loss, between any two modules. It has no parameters.

    Its latents are z/k, of scale about 1, and their scale is bounded. In the first `warmup_steps`
    training steps, the regulariser's factor rises from 0 to 1, and an absolute error starts as a
    Huber loss. Afterwards, and always in evaluation mode, the loss is that of `GammaLoss`.

    Args:
        n_features: n, the number of values in one example, such as 784 for 1 × 28 × 28 pixels.
        n_components: m, the number of values in one latent.
        nu: as for `GammaLoss`.
        sigma: as for `GammaLoss`.
        latent_power: as for `GammaLoss`.
        data_power: as for `GammaLoss`.
        regulariser: as for `GammaLoss`.
        weight: as for `GammaLoss`.
        warmup_steps: the length of the warm-up. A step is a call of `compute_loss` in training
            mode with gradients enabled, so each accumulated batch is one.

    Attributes:
        criterion: the `GammaLoss`, which also provides the constants.
        step_count: a buffer with the number of training steps so far.
        warmup_factor: the regulariser's factor in the next training step.

    Examples:
        >>> encoder, bottleneck, decoder = nn.Linear(6, 4), Bottleneck(6, 2), nn.Linear(2, 6)
        >>> x = torch.rand(5, 6)
        >>> z, q = bottleneck(encoder(x))
        >>> bottleneck.compute_loss(x, decoder(z), q).backward()
        >>> decoder(bottleneck.sample(3)).shape
        torch.Size([3, 6])
    """

    step_count: Tensor
    running_loc: Tensor
    running_moment: Tensor  # E|z − running_loc|^p

    def __init__(
        self,
        n_features: int,
        n_components: int,
        nu: float = 3.1,
        sigma: float = 1.0,
        *,
        latent_power: int = 1,
        data_power: int = 2,
        regulariser: str = "bound",
        weight: float = 1.0,
        warmup_steps: int = 500,
    ) -> None:
        criterion = GammaLoss(
            n_features,
            n_components,
            nu,
            sigma,
            latent_power=latent_power,
            data_power=data_power,
            regulariser=regulariser,
            weight=weight,
        )
        super().__init__(criterion)
        if not isinstance(warmup_steps, Integral) or warmup_steps < 0:
            raise InputError(f"warmup_steps must be a non-negative integer, got {warmup_steps!r}")
        self.warmup_steps: int = int(warmup_steps)
        # The state is in tensors: `torch.compile` would recompile for each value of a Python int.
        self.register_buffer("step_count", torch.tensor(0))
        self.register_buffer("running_loc", torch.zeros(n_components))
        self.register_buffer(
            "running_moment", torch.ones(n_components) * criterion.formula.moment_ratio
        )

    @property
    def warmup_factor(self) -> Tensor:
        if self.warmup_steps == 0:
            return torch.ones_like(self.step_count, dtype=torch.float32)
        return (_copy_tensor(self.step_count) / self.warmup_steps).clamp(max=1)

    def forward(self, features: Tensor) -> tuple[Tensor, LocationScale]:
        """Sample one latent per example. Call it as `bottleneck(features)`.

        Args:
            features: the encoder's output. Its last dimensions contain 2·`n_components`
                unconstrained values: first the locations, then the scales.

        Returns:
            The flat latents `z`, and their distribution `q`, with `q.loc` and `q.scale`.
        """
        values, size = promote_to_float(features, "features"), 2 * self.criterion.n_components
        batch_shape, _ = split_shape(values.shape, size, "features", "2·n_components")
        loc, log_scale = self.split_parameters(values.reshape(*batch_shape, size))
        z, q = self.sample_latent(loc, log_scale), self.make_posterior(loc, log_scale.exp())
        q.sampled_latent = z  # type: ignore[union-attr]  # for `compute_loss`
        return z.to(features.dtype) if features.is_floating_point() else z, q

    def compute_loss(self, x: Tensor, output: Tensor, q: Distribution) -> Tensor:
        """Compute the loss of a batch, and count a training step.

        Args:
            x: the targets. Their last dimensions contain the `n_features` values of one example.
            output: the decoder's output for `z`, shaped like `x` or flat. For `q.rsample((count,))`
                it has one more leading dimension.
            q: this layer's result for the batch.

        Returns:
            The mean over the batch and the samples, as a scalar.
        """
        loc, scale = self.criterion.flatten_parameters(q)
        residuals = self.criterion.compute_residuals(x, output, q)
        latent = (q.sampled_latent if hasattr(q, "sampled_latent") else q.rsample()).reshape_as(loc)
        warmup_factor = self.warmup_factor if self.training else 1.0
        power = self.criterion.objective.data_power
        errors = abs_power(residuals, power)
        if self.training and power == 1:
            # The absolute error first pulls each output to its median. For a mostly black image
            # that saturates a sigmoid, which may never recover. A squared error pulls to the mean.
            spread = promote_to_float(x, "x").detach().std(correction=0)
            errors = compute_huber_loss(errors, HUBER_THRESHOLD * spread * (1 - warmup_factor))
        error = errors.sum() / len(errors)
        terms = self.compute_loss_terms(error, loc, scale.log(), warmup_factor, latent)
        if self.training and torch.is_grad_enabled():
            self._record_step(latent.detach())
        return terms.total.squeeze()

    def sample(self, count: int) -> Tensor:
        """Sample new latents, with the location and the scale of the recent training latents.

        Args:
            count: the number of latents.

        Returns:
            A tensor of shape (`count`, `n_components`), on this layer's device.
        """
        formula = self.criterion.formula  # moment_ratio is E|ε|^p of the standard samples
        scale = (self.running_moment / formula.moment_ratio) ** (1 / formula.power)
        return self.running_loc + scale * self.sample_standard(count, like=scale)

    def _record_step(self, latent: Tensor) -> None:
        self.step_count.add_(1)
        momentum = self.step_count.reciprocal().clamp(min=MIN_MOMENTUM)
        latent = latent.to(self.running_loc.device)
        _update_average(self.running_loc, latent, momentum)
        deviations = abs_power(latent - self.running_loc, self.criterion.objective.latent_power)
        _update_average(self.running_moment, deviations, momentum)


def bound_log_scale(raw_log_scale: Tensor) -> Tensor:
    return LOG_SCALE_CENTER + LOG_SCALE_RADIUS * torch.tanh(raw_log_scale / LOG_SCALE_RADIUS)


def compute_huber_loss(abs_residuals: Tensor, threshold: Tensor) -> Tensor:
    """e²/2δ for e ≤ δ, else e − δ/2: torch's `smooth_l1_loss`, with a tensor as the threshold δ."""
    inner = abs_residuals.minimum(threshold)
    return abs_residuals - inner + inner.square() / (2 * threshold.where(threshold > 0, 1))


@torch.library.custom_op("paretovae::copy_tensor", mutates_args=())
def _copy_tensor(tensor: Tensor) -> Tensor:
    """A copy that `torch.compile` cannot see through, and so saves for the backward pass.

    Otherwise that pass recomputes the warm-up factor from a `step_count` that has since advanced.
    """
    return tensor.clone()


_copy_tensor.register_fake(torch.empty_like)


def _update_average(average: Tensor, rows: Tensor, momentum: Tensor) -> None:
    updated = average + momentum * (rows.mean(0) - average)
    average.copy_(updated.where(updated.isfinite(), average))  # float16 training skips overflows
