"""The papers' baselines. All operate on RGB here; SRCNN, FSRCNN and VDSR were published for luma."""

from __future__ import annotations

from torch import Tensor, nn

from sr_zoo.networks.layers import (
    MeanShift,
    Network,
    Residual,
    make_attention_block,
    make_conv,
    make_feature_upsampler,
    make_output_conv,
    resize_bicubic,
)


class PreUpsamplingNetwork(Network):
    """Upscales bicubically, then applies `layers` at HR size."""

    def __init__(self, scale: int, layers: nn.Module, scales: tuple[int, ...] | None = None) -> None:
        super().__init__(scale, scales)
        self.layers = layers

    def forward(self, lr: Tensor) -> Tensor:
        height, width = lr.shape[-2:]
        sr: Tensor = self.layers(resize_bicubic(lr, (self.scale * height, self.scale * width)))
        return sr


class SRCNN(PreUpsamplingNetwork):
    """Dong et al. (2016), the 9-5-5 network."""

    def __init__(self, scale: int) -> None:
        layers = nn.Sequential(make_conv(3, 64, 9), nn.ReLU(), make_conv(64, 32, 5), nn.ReLU(), make_conv(32, 3, 5))
        super().__init__(scale, layers)


class VDSR(PreUpsamplingNetwork):
    """Kim, Lee and Lee (2016). One set of weights supports the scales 2, 3 and 4."""

    def __init__(self, scale: int, width: int = 64, depth: int = 20) -> None:
        hidden_layers: list[nn.Module] = []
        for _ in range(depth - 2):
            convolution = make_conv(width, width)
            # A chain this deep without skip connections does not train from torch's default initialization.
            nn.init.kaiming_normal_(convolution.weight)
            hidden_layers += [convolution, nn.ReLU(inplace=True)]
        layers = Residual(make_conv(3, width), nn.ReLU(), *hidden_layers, make_output_conv(width, 3))
        super().__init__(scale, layers, (2, 3, 4))


class FSRCNN(Network):
    """Dong, Loy and Tang (2016): feature extraction, shrinking, mapping, expanding and deconvolution."""

    def __init__(self, scale: int, width: int = 56, narrow: int = 12, maps: int = 4) -> None:
        super().__init__(scale)
        shapes = [(3, width, 5), (width, narrow, 1), *[(narrow, narrow, 3)] * maps, (narrow, width, 1)]
        self.layers = nn.Sequential()
        for in_channels, out_channels, kernel_size in shapes:
            self.layers.extend([make_conv(in_channels, out_channels, kernel_size), nn.PReLU(out_channels)])
        self.layers.append(nn.ConvTranspose2d(width, 3, 9, scale, padding=4, output_padding=scale - 1))

    def forward(self, lr: Tensor) -> Tensor:
        sr: Tensor = self.layers(lr)
        return sr


class RCAN(Network):
    """Zhang et al. (2018): residual groups of residual blocks with channel attention."""

    def __init__(self, scale: int, width: int = 64, groups: int = 10, blocks: int = 20) -> None:
        super().__init__(scale)

        def make_group() -> nn.Module:
            return Residual(*(make_attention_block(width) for _ in range(blocks)), make_conv(width, width))

        self.colour = MeanShift(skip=False, gain=255)
        self.head = make_conv(3, width)
        self.body = Residual(*(make_group() for _ in range(groups)), make_conv(width, width))
        self.tail = nn.Sequential(make_feature_upsampler(width, scale), make_conv(width, 3))

    def forward(self, lr: Tensor) -> Tensor:
        features = self.body(self.head(self.colour.normalize(lr)))
        return self.colour.denormalize(self.tail(features), lr)
