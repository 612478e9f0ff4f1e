"""Our networks, initial weights, optimizer settings and schedule, trained by pythae."""

import itertools
from collections.abc import Callable

import torch
from bare_loop import make_input_transform, to_plain_layers
from pythae.data.datasets import BaseDataset
from pythae.models import VAE, VAEConfig
from pythae.models.base.base_utils import ModelOutput
from pythae.models.nn import BaseDecoder, BaseEncoder
from pythae.trainers import BaseTrainer, BaseTrainerConfig
from torch import Tensor, nn

from paretovae.bottleneck import bound_log_scale
from paretovae.model import Autoencoder
from paretovae.networks.images import Convolutional
from paretovae.settings import Schedule
from paretovae.training.optimizer import BETAS


class Encoder(BaseEncoder):
    def __init__(self, layers: nn.Module, transform: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.layers, self.transform = layers, transform

    def forward(self, x: Tensor) -> ModelOutput:
        loc, raw_log_scale = self.layers(self.transform(x)).flatten(1).chunk(2, 1)
        return ModelOutput(embedding=loc, log_covariance=2 * bound_log_scale(raw_log_scale))


class Decoder(BaseDecoder):
    def __init__(self, layers: nn.Module, clip_output: bool) -> None:
        super().__init__()
        self.layers, self.clip_output = layers, clip_output

    def forward(self, z: Tensor) -> ModelOutput:
        output = self.layers(z)
        if self.clip_output:
            output = output + 0.5
            output.detach().clamp_(0, 1)
        return ModelOutput(reconstruction=output)


def prepare_training(
    model: Autoencoder, data: Tensor, schedule: Schedule, noise: float, device: str, directory: str
) -> Callable[[], float]:
    """Only pythae's loop over the epochs is timed: not its setup or checkpointing."""
    encoder, decoder = to_plain_layers(model.network)
    model_config = VAEConfig(input_dim=tuple(data.shape[1:]), latent_dim=model.network.latent_size)
    vae = VAE(
        model_config,
        Encoder(encoder, make_input_transform(model.network, noise)),
        Decoder(decoder, clip_output=isinstance(model.network, Convolutional)),
    )
    epochs = schedule.steps * schedule.batch_size // len(data)
    settings = BaseTrainerConfig(
        output_dir=directory,
        per_device_train_batch_size=schedule.batch_size,
        num_epochs=epochs,
        learning_rate=schedule.learning_rate,
        optimizer_params={"betas": BETAS},
        no_cuda=device == "cpu",
    )
    trainer = BaseTrainer(vae, BaseDataset(data, torch.ones(len(data))), training_config=settings)
    trainer.prepare_training()

    steps = itertools.count()

    def set_learning_rate(optimizer: torch.optim.Optimizer, *_: object) -> None:
        optimizer.param_groups[0]["lr"] = (
            schedule.learning_rate * schedule.compute_learning_rate_factor(next(steps))
        )

    trainer.optimizer.register_step_pre_hook(set_learning_rate)
    return lambda: [trainer.train_step(epoch) for epoch in range(1, epochs + 1)][-1]
