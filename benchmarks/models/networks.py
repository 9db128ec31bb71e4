"""Common architectures with no small published checkpoint or file, with seeded random weights."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


def block(inputs: int, outputs: int, activation: nn.Module, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=None), activation)


def double_block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(block(inputs, outputs, nn.ReLU()), block(outputs, outputs, nn.ReLU()))


class UNet(nn.Module):
    """Goes up once by a transposed convolution and once by bilinear resizing."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([double_block(3, 16), double_block(16, 32), double_block(32, 64)])
        self.grow = nn.ConvTranspose2d(64, 32, 2, stride=2)
        self.up = nn.ModuleList([double_block(64, 32), double_block(48, 16)])
        self.classify = nn.Sequential(nn.GroupNorm(4, 16), nn.Conv2d(16, 3, 1))

    def forward(self, images: Tensor) -> Tensor:
        full = self.down[0](images)
        half = self.down[1](functional.max_pool2d(full, 2))
        x = self.grow(self.down[2](functional.max_pool2d(half, 2)))
        x = self.up[0](torch.cat([half, x], 1))
        x = functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
        return self.classify(self.up[1](torch.cat([full, x], 1)))


class Detector(nn.Module):
    """A YOLO-style head on two scales: distribution-coded boxes, then suppression and gathers."""

    BINS = 8
    CLASSES = 5

    def __init__(self) -> None:
        super().__init__()
        widths = [(3, 16), (16, 32), (32, 32)]
        self.stem = nn.Sequential(*(block(a, b, nn.SiLU(), 2) for a, b in widths))
        self.deeper = block(32, 32, nn.SiLU(), 2)
        self.merge = block(64, 32, nn.SiLU())
        self.heads = nn.ModuleList(nn.Conv2d(32, 4 * self.BINS + self.CLASSES, 1) for _ in range(2))

    def decode(self, raw: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        rows, columns = (torch.arange(size) + 0.5 for size in raw.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)
        sides, classes = raw[0].flatten(1).split([4 * self.BINS, self.CLASSES])
        odds = sides.view(4, self.BINS, -1).softmax(1)
        before, after = (odds * torch.arange(self.BINS).view(-1, 1)).sum(1).chunk(2)
        return torch.cat([centres - before, centres + after]).T * stride, classes.sigmoid().T

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.stem(images)
        coarse = self.deeper(fine)
        coarse = coarse + functional.max_pool2d(coarse, 5, 1, 2)
        fine = self.merge(torch.cat([fine, functional.interpolate(coarse, scale_factor=2)], 1))
        levels = self.decode(self.heads[0](fine), 8), self.decode(self.heads[1](coarse), 16)
        boxes, odds = (torch.cat(parts) for parts in zip(*levels, strict=True))
        scores, labels = odds.max(1)
        kept = torchvision.ops.nms(boxes, scores, 0.45)
        return boxes[kept], scores[kept], labels[kept]


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = (heads, width // heads)
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width, 1e-12) for _ in range(2))

    def by_head(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:-1], *self.heads).permute(0, 2, 1, 3)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (self.by_head(each(x)) for each in (self.query, self.key, self.value))
        odds = (query @ key.transpose(-1, -2) / self.heads[1] ** 0.5 + mask).softmax(-1)
        mixed = (odds @ value).permute(0, 2, 1, 3).contiguous()
        x = self.norms[0](self.merge(mixed.view(*mixed.shape[:-2], self.merge.in_features)) + x)
        return self.norms[1](self.feed(x) + x)


class Bert(nn.Module):
    """BERT-base as published ONNX files spell it. In what transformers 5 exports, ONNX Runtime's
    optimiser finds neither the attention nor the embeddings."""

    def __init__(self, layers: int = 12, width: int = 768, heads: int = 12) -> None:
        super().__init__()
        self.words, self.places, self.kinds = (nn.Embedding(n, width) for n in (30522, 512, 2))
        self.register_buffer("positions", torch.arange(512)[None])
        self.norm = nn.LayerNorm(width, 1e-12)
        self.layers = nn.ModuleList(BertLayer(width, heads) for _ in range(layers))
        for vector in self.parameters():
            if vector.ndim == 1:
                # Fresh norms are all alike, and an exporter would merge them.
                vector.data += 0.03 * torch.randn_like(vector)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        mask = (1.0 - attention_mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        places = self.places(self.positions[:, : input_ids.shape[1]])
        x = self.norm(self.words(input_ids) + self.kinds(token_type_ids) + places)
        for layer in self.layers:
            x = layer(x, mask)
        return x


def with_statistics(model: nn.Module, images: Tensor) -> nn.Module:
    """Fresh batch norms do nothing, which would leave them untested."""
    with torch.no_grad():
        model.train()(images)
    return model
