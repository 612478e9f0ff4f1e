"""The estimator's network: its size, its training, and the latents of a dense table."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch

from paretovae._support.arrays import Floats
from paretovae.batches import BatchLoader, TableBatches
from paretovae.bottleneck import LOG_SCALE_CENTER, LOG_SCALE_RADIUS
from paretovae.losses import GammaLoss
from paretovae.model import Autoencoder
from paretovae.settings import MAX_DEFAULT_LATENT_SIZE, Architecture, Objective, Schedule
from paretovae.tabular.intervals import Link
from paretovae.training import Training

BLOCK_VALUES = 2**19
MAX_COLUMN_STEPS = 50_000  # steps × columns, which bounds the training time of a wide table
INPUT_DF = 8.0  # the heaviest input tails on which training is stable


@dataclass(frozen=True)
class FitConfig:
    """The estimator's validated parameters. None selects a default from the table."""

    method: Literal["auto", "vae", "copula"]
    bounds: Mapping[Any, Any]
    categorical: list[Any]
    objective: Objective
    noise: float
    latent_size: int | None
    hidden: tuple[int, ...] | None
    steps: int | None
    device: str | None
    verbose: bool
    seed: int

    def get_latent_size(self, column_count: int) -> int:
        return self.latent_size or min(column_count, MAX_DEFAULT_LATENT_SIZE)

    def build_model(self, architecture: Architecture) -> Autoencoder:
        # error + weight·k·KL is then the ELBO of a normal decoder with scale `noise`, at any n.
        k = GammaLoss.from_objective(self.objective, architecture.shape[0], architecture.latent).k
        objective = replace(self.objective, weight=2 * self.noise**2 / k)
        return Autoencoder(objective, architecture, self.seed)

    def train_model(
        self,
        model: Autoencoder,
        data: BatchLoader,
        default_steps: float,
        batch_size: int,
        learning_rate: float,
    ) -> None:
        steps = int(self.steps or default_steps)
        schedule = Schedule(steps, batch_size, learning_rate, ramp=(0.0, 0.2))
        Training(model, data, schedule, self.seed).run(self.verbose)


@dataclass(frozen=True)
class ScoreAutoencoder:
    """Maps normal scores to latents and back. The network's input is the scores under `link`.

    Attributes:
        is_trained: False if the network is still its linear initialization.
    """

    model: Autoencoder
    link: Link
    is_trained: bool = True

    @classmethod
    def fit_pca(cls, scores: Floats, latent_size: int, config: FitConfig) -> Self:
        """Initialize with the principal components and the matching posterior scale."""
        column_count = scores.shape[1]
        hidden = config.hidden or [64 if column_count <= 16 else 128] * 2
        model = config.build_model(Architecture("shortcut", [column_count], hidden, latent_size))
        link = Link.from_student_t(INPUT_DF, column_count)
        inputs = link.forward(scores)
        mean = inputs.mean(0)
        variances, axes = np.linalg.eigh((inputs - mean).T @ (inputs - mean) / len(inputs))
        padding = (0, max(0, latent_size - column_count))
        stds = np.sqrt(np.pad(variances[::-1].clip(0), padding)[:latent_size] + config.noise**2)
        axes = np.pad(axes[:, ::-1], ((0, 0), padding))[:, :latent_size]
        # The inverse of the encoder's bounded log-scale.
        normalized_log_scale = (np.log(config.noise / stds) - LOG_SCALE_CENTER) / LOG_SCALE_RADIUS
        raw_log_scale = LOG_SCALE_RADIUS * np.arctanh(normalized_log_scale.clip(-0.9, 0.9))

        last_layer_index = 2 * len(hidden)
        parameters = {
            "into_code": np.pad(axes / stds, ((0, 0), (0, latent_size))),
            "out_of_code": (axes * stds).T,
            f"encoder.{last_layer_index}.bias": np.concatenate(
                [-mean @ axes / stds, raw_log_scale]
            ),
            f"decoder.{last_layer_index}.bias": mean,
        }
        for name, value in parameters.items():
            model.network.get_parameter(name).data.copy_(torch.tensor(value))
        return cls(freeze_model(model.float()), link, is_trained=False)

    def train_copy(self, scores: Floats, config: FitConfig) -> Self:
        model = Autoencoder(self.model.objective, self.model.architecture)
        model.load_state_dict(self.model.state_dict())
        inputs = self.link.forward(scores)
        steps = max(min(len(inputs) / 4, 1500, MAX_COLUMN_STEPS / inputs.shape[1]), 200)
        data = TableBatches(inputs, config.device)
        config.train_model(model, data, steps, batch_size=256, learning_rate=0.005)
        return type(self)(freeze_model(model), self.link)

    def compute_error(self, scores: Floats) -> float:
        return float(np.square(self.decode(self.encode(scores)) - scores).mean())

    def encode(self, scores: Floats) -> Floats:
        return encode_in_blocks(self.model, self.link.forward(scores))

    def decode(self, latents: Floats) -> Floats:
        return self.link.inverse(decode_in_blocks(self.model, latents))


def freeze_model(model: Autoencoder) -> Autoencoder:
    """Prepare for inference in float64, so that a row's result does not depend on its batch."""
    return model.cpu().double().requires_grad_(False)


def run_decoder(model: Autoencoder, latents: Floats) -> Floats:
    return model.network.decode(torch.tensor(latents)).numpy()


def encode_in_blocks(
    model: Autoencoder,
    inputs: Any,
    to_batch: Callable[[Any], Any] = torch.tensor,
    sample: bool = False,
) -> Floats:
    """Return the location of each row's normalized latent, or a sample of it."""
    batches = (to_batch(inputs[block]) for block in iterate_blocks(model, inputs.shape[0]))
    return np.concatenate([model.compute_normalized_latent(x, sample).numpy() for x in batches])


def decode_in_blocks(model: Autoencoder, latents: Floats) -> Floats:
    blocks = iterate_blocks(model, len(latents))
    return np.concatenate([run_decoder(model, latents[block]) for block in blocks])


def iterate_blocks(model: Autoencoder, row_count: int, draw_count: int = 1) -> Iterator[slice]:
    """Yield row slices whose activations, at `draw_count` draws per row, fit in the CPU cache."""
    max_width = max(*model.architecture.shape, *model.architecture.hidden)
    block_size = max(1, BLOCK_VALUES // (max_width * draw_count))
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))
