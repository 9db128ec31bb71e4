"""Networks that concatenate much: a one-stage detector, a U-Net and a super-resolver."""

import functools

import torch
import torch.nn.functional as F  # noqa: N812
import torchvision
from torch import Tensor, nn


def unit(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


def doubled(x: Tensor, mode: str = "nearest") -> Tensor:
    return F.interpolate(x, scale_factor=2, mode=mode)


class CrossStage(nn.Module):
    """Half the channels go through a chain of blocks, and every block's result is kept."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1, adds: bool = False) -> None:
        super().__init__()
        half, self.adds = outputs // 2, adds
        self.enter, self.leave = unit(inputs, outputs), unit((2 + blocks) * half, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(unit(half, half, 3), unit(half, half, 3)) for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]) + parts[-1] if self.adds else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = unit(width, width // 2), unit(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(F.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """Shaped as YOLOv8s. It gives [batch, anchors, 4 corners + 80 scores], all about 0 to 1."""

    BINS, CLASSES, CANDIDATES = 16, 80, 1000

    def __init__(self) -> None:
        super().__init__()

        def stage(inputs: int, blocks: int) -> list[nn.Module]:
            width = 2 * inputs
            return [unit(inputs, width, 3, 2), CrossStage(width, width, blocks, adds=True)]

        def head(inputs: int, width: int, outputs: int) -> nn.Sequential:
            last = nn.Conv2d(width, outputs, 1)
            return nn.Sequential(unit(inputs, width, 3), unit(width, width, 3), last)

        self.fine = nn.Sequential(unit(3, 32, 3, 2), *stage(32, 1), *stage(64, 2))
        self.middle = nn.Sequential(*stage(128, 2))
        self.coarse = nn.Sequential(*stage(256, 1), PoolPyramid(512))
        sizes = ((768, 256), (384, 128), (384, 256), (768, 512))
        self.mixes = nn.ModuleList(CrossStage(*each) for each in sizes)
        self.halvings = nn.ModuleList(unit(width, width, 3, 2) for width in (128, 256))
        self.boxes = nn.ModuleList(head(width, 64, 4 * self.BINS) for width in (128, 256, 512))
        self.scores = nn.ModuleList(head(width, 128, self.CLASSES) for width in (128, 256, 512))

    def decode(self, level: int, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        bins = self.boxes[level](x).flatten(2).unflatten(1, (4, self.BINS)).softmax(2)
        count = functools.partial(torch.arange, dtype=x.dtype, device=x.device)
        reach = (bins * count(self.BINS)[:, None]).sum(2)
        rows, columns = torch.meshgrid(count(height), count(width), indexing="ij")
        centres = torch.stack([columns, rows]).flatten(1) + 0.5
        corners = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], 1) / width
        return torch.cat([corners, self.scores[level](x).flatten(2).sigmoid()], 1)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.mixes[0](torch.cat([doubled(coarse), middle], 1))
        fine = self.mixes[1](torch.cat([doubled(middle), fine], 1))
        middle = self.mixes[2](torch.cat([self.halvings[0](fine), middle], 1))
        coarse = self.mixes[3](torch.cat([self.halvings[1](middle), coarse], 1))
        levels = [self.decode(*each) for each in enumerate((fine, middle, coarse))]
        return torch.cat(levels, 2).transpose(1, 2)

    def candidates(self, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """The first image's likeliest boxes, moved apart by their best class, and their scores."""
        best, classes = predictions[0, :, 4:].max(1)
        scores, anchors = best.topk(self.CANDIDATES)
        return predictions[0, anchors, :4] + 4 * classes[anchors, None], scores

    def select(self, boxes: Tensor, scores: Tensor) -> Tensor:
        return torchvision.ops.nms(boxes, scores, 0.5)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Sequential:
            layers: list[nn.Module] = []
            for width in (inputs, outputs):
                norm = nn.InstanceNorm2d(outputs, affine=True)
                layers += [nn.Conv2d(width, outputs, 3, padding=1), norm, nn.LeakyReLU()]
            return nn.Sequential(*layers)

        pairs = list(zip((3, *widths), widths, strict=False))
        self.downs = nn.ModuleList(block(a, b) for a, b in pairs)
        self.ups = nn.ModuleList(block(a + b, a) for a, b in pairs[:0:-1])
        self.leave = nn.Conv2d(widths[0], 8, 1)

    def forward(self, images: Tensor) -> Tensor:
        skips = [self.downs[0](images)]
        for block in self.downs[1:]:
            skips.append(block(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for block in self.ups:
            x = block(torch.cat([doubled(x, "bilinear"), skips.pop()], 1))
        return self.leave(x)


class DenseBlock(nn.Module):
    def __init__(self, width: int = 64, growth: int = 32) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(width + k * growth, growth if k < 4 else width, 3, padding=1)
            for k in range(5)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for conv in self.convs[:-1]:
            parts.append(F.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.convs[-1](torch.cat(parts, 1))


class SuperResolver(nn.Module):
    """Twelve of ESRGAN's dense blocks, then two pixel shuffles."""

    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Conv2d(3, 64, 3, padding=1)
        self.body = nn.Sequential(*(DenseBlock() for _ in range(12)))
        layers: list[nn.Module] = []
        for _ in range(2):
            layers += [nn.Conv2d(64, 256, 3, padding=1), nn.PixelShuffle(2), nn.LeakyReLU(0.2)]
        self.leave = nn.Sequential(*layers, nn.Conv2d(64, 3, 3, padding=1))

    def forward(self, images: Tensor) -> Tensor:
        x = self.enter(images)
        return self.leave(x + self.body(x))
