"""Plain torch networks, registered as a user would. pythae trains the same modules."""

from torch import nn

from paretovae import register_network


@register_network("perceptron")
def build_perceptrons(input_shape: tuple[int], latent_size: int) -> tuple[nn.Module, nn.Module]:
    def build_perceptron(inputs: int, outputs: int) -> nn.Module:
        hidden_layers = nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        return nn.Sequential(*hidden_layers, nn.Linear(64, outputs))

    (width,) = input_shape
    return build_perceptron(width, 2 * latent_size), build_perceptron(latent_size, width)


@register_network("convnet")
def build_convnets(input_shape: tuple[int, ...], latent_size: int) -> tuple[nn.Module, nn.Module]:
    channels, height, width = input_shape
    feature_count = 32 * (height // 4) * (width // 4)
    encoder = nn.Sequential(
        nn.Conv2d(channels, 16, 4, 2, 1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 4, 2, 1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(feature_count, 2 * latent_size),
    )
    decoder = nn.Sequential(
        nn.Linear(latent_size, feature_count),
        nn.ReLU(),
        nn.Unflatten(1, (32, height // 4, width // 4)),
        nn.ConvTranspose2d(32, 16, 4, 2, 1),
        nn.ReLU(),
        nn.ConvTranspose2d(16, channels, 4, 2, 1),
        nn.Sigmoid(),
    )
    return encoder, decoder
