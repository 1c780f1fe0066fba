from torch import Tensor, nn

from lle_cli.networks.module import Data, Net, Recipe


class Tiny(Net):
    recipe = Recipe(steps=500, rate=3e-2)

    def __init__(self, *, width: int = 8) -> None:
        super().__init__()
        self.gain = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1), nn.Tanh(), nn.Conv2d(width, 1, 1)
        )

    def forward(self, image: Tensor) -> Tensor:
        return image * self.gain(image).exp()

    def loss(self, data: Data) -> Tensor:
        low, high = data.crops(8, 48)
        return (self(low) - high).abs().mean()
