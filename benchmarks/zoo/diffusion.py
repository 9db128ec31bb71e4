"""Latent diffusion's two networks, after Rombach et al.: the denoising U-Net and the decoder."""

import math

import torch
import torch.nn.functional as F  # noqa: N812
from torch import Tensor, nn

GROUPS = 32


def conv3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


def normed_conv(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.GroupNorm(GROUPS, inputs), nn.SiLU(), conv3(inputs, outputs))


def doubling(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Upsample(scale_factor=2), conv3(width, width))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int = 0) -> None:
        super().__init__()
        self.first, self.second = normed_conv(inputs, outputs), normed_conv(outputs, outputs)
        self.time = nn.Linear(time_width, outputs) if time_width else None
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        y = self.first(x)
        if self.time is not None:
            y = y + self.time(F.silu(time))[:, :, None, None]
        return self.skip(x) + self.second(y)


class Attention(nn.Module):
    def __init__(self, width: int, context_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.key, self.value = (nn.Linear(context_width, width, bias=False) for _ in range(2))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        parts = (self.query(x), self.key(context), self.value(context))
        heads = [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts]
        return self.out(F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class Transformer(nn.Module):
    """Over an image's pixels, with attention to a text and a gated MLP."""

    def __init__(self, width: int, text_width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(GROUPS, width), nn.Conv2d(width, width, 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.to_self, self.to_text = Attention(width, width, 8), Attention(width, text_width, 8)
        self.up, self.down = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, image: Tensor, text: Tensor) -> Tensor:
        x = self.enter(image).flatten(2).transpose(1, 2)
        normed = self.norms[0](x)
        x = x + self.to_self(normed, normed)
        x = x + self.to_text(self.norms[1](x), text)
        value, gate = self.up(self.norms[2](x)).chunk(2, dim=-1)
        x = x + self.down(value * F.gelu(gate))
        return image + self.leave(x.transpose(1, 2).reshape(image.shape))


class Level(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int, text_width: int) -> None:
        super().__init__()
        self.residual = Residual(inputs, outputs, time_width)
        self.transformer = Transformer(outputs, text_width)

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        return self.transformer(self.residual(x, time), text)


class Denoiser(nn.Module):
    """Stable Diffusion 1's widths, with one block on each level."""

    def __init__(self, widths: tuple[int, ...] = (320, 640, 1280), text_width: int = 768) -> None:
        super().__init__()
        first, time = widths[0], 4 * widths[0]
        self.frequencies = first // 2
        self.time = nn.Sequential(nn.Linear(first, time), nn.SiLU(), nn.Linear(time, time))
        self.enter, self.leave = conv3(4, first), normed_conv(first, 4)
        pairs = list(zip((first, *widths), widths, strict=False))
        self.downs = nn.ModuleList(Level(a, b, time, text_width) for a, b in pairs)
        self.halvings = nn.ModuleList(conv3(width, width, 2) for width in widths[:-1])
        self.doublings = nn.ModuleList(doubling(b) for _, b in pairs[:0:-1])
        self.ups = nn.ModuleList(Level(a + b, a, time, text_width) for a, b in pairs[:0:-1])

    def forward(self, latents: Tensor, step: Tensor, text: Tensor) -> Tensor:
        rates = torch.arange(self.frequencies, device=step.device) / self.frequencies
        angles = step[:, None] * torch.exp(-math.log(10000) * rates)
        time = self.time(torch.cat([angles.cos(), angles.sin()], 1).to(latents.dtype))
        x, skips = self.enter(latents), []
        for level, halving in zip(self.downs, self.halvings, strict=False):
            skips.append(level(x, time, text))
            x = halving(skips[-1])
        x = self.downs[-1](x, time, text)
        for double, level in zip(self.doublings, self.ups, strict=True):
            x = level(torch.cat([double(x), skips.pop()], 1), time, text)
        return self.leave(x)


def latent_decoder() -> nn.Sequential:
    """Eight times as many pixels a side; without the original's one attention."""
    layers: list[nn.Module] = [conv3(4, 512)]
    for inputs, outputs in ((512, 512), (512, 512), (512, 256), (256, 128)):
        layers += [Residual(inputs, outputs), Residual(outputs, outputs), doubling(outputs)]
    return nn.Sequential(*layers[:-1], normed_conv(128, 3))
