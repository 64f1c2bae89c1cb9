"""Networks that no library of models builds at a useful size without its weights."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv_unit(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Module:
    """Its weights keep the scale of its input, so that deep layers still count."""
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.split = conv_unit(inputs, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv_unit(half, half, 3), conv_unit(half, half, 3)) for _ in range(depth)
        )
        self.join = conv_unit((2 + depth) * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.split(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.join(torch.cat(parts, 1))


class Detector(nn.Module):
    """YOLOv8-s in outline. As its usual export does, it gives each cell's box and 80 scores."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_unit(3, 32, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_unit(c // 2, c, 3, 2), CrossStage(c, c, depth))
            for c, depth in ((64, 1), (128, 2), (256, 2), (512, 1))
        )
        self.narrow, self.pooled = conv_unit(512, 256), conv_unit(1024, 512)
        self.up = nn.ModuleList(CrossStage(3 * c, c) for c in (256, 128))
        self.shrink = nn.ModuleList(conv_unit(c, c, 3, 2) for c in (128, 256))
        self.down = nn.ModuleList(CrossStage(3 * c, 2 * c) for c in (128, 256))
        self.heads = nn.ModuleList(
            nn.Sequential(conv_unit(c, 192, 3), conv_unit(192, 192, 3), nn.Conv2d(192, 144, 1))
            for c in (128, 256, 512)
        )

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pyramid = [self.narrow(levels.pop())]
        for _ in range(3):
            pyramid.append(F.max_pool2d(pyramid[-1], 5, 1, 2))
        path = [self.pooled(torch.cat(pyramid, 1))]
        for up in self.up:
            path.append(up(torch.cat([F.interpolate(path[-1], scale_factor=2), levels.pop()], 1)))
        found = [path.pop()]
        for shrink, down in zip(self.shrink, self.down, strict=True):
            found.append(down(torch.cat([shrink(found[-1]), path.pop()], 1)))
        cells = torch.cat([h(x).flatten(2) for h, x in zip(self.heads, found, strict=True)], 2)
        bins = torch.arange(16, device=image.device, dtype=image.dtype)[:, None]
        near, far = (cells[:, :64].unflatten(1, (4, 16)).softmax(2) * bins).sum(2).chunk(2, 1)
        return torch.cat([(far - near) / 2, near + far, cells[:, 64:].sigmoid()], 1)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (64, 128, 256, 512, 1024)) -> None:
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(conv_unit(inputs, outputs, 3), conv_unit(outputs, outputs, 3))

        self.down = nn.ModuleList(twice(*ends) for ends in pairwise((3, *widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(*e, 2, 2) for e in pairwise(widths[::-1]))
        self.up = nn.ModuleList(twice(*ends) for ends in pairwise(widths[::-1]))
        self.classify = nn.Conv2d(widths[0], 2, 1)

    def forward(self, image: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.down:
            skips.append(down(F.max_pool2d(skips[-1], 2) if skips else image))
        x = skips.pop()
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(torch.cat([skips.pop(), grow(x)], 1))
        return self.classify(x)


class DiffusionBlock(nn.Module):
    """A layer of Stable Diffusion XL's decoder: a residual block, a transformer and upsampling."""

    def __init__(self, width: int, text: int = 2048, time: int = 1280) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, 1, 1))
            for _ in range(2)
        )
        self.time, self.group_norm = nn.Linear(time, width), nn.GroupNorm(32, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.enter, self.leave = nn.Linear(width, width), nn.Linear(width, width)
        self.attentions = nn.ModuleList(
            nn.ModuleList(nn.Linear(inputs, width) for inputs in (width, seen, seen, width))
            for seen in (width, text)
        )
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.smooth = nn.Conv2d(width, width, 3, 1, 1)

    def attend(self, layer: int, x: Tensor, seen: Tensor | None = None) -> Tensor:
        *projections, out = self.attentions[layer]
        x = self.norms[layer](x)
        sources = (x, x, x) if seen is None else (x, seen, seen)
        q, k, v = (
            project(source).unflatten(2, (-1, 64)).transpose(1, 2)
            for project, source in zip(projections, sources, strict=True)
        )
        return out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))

    def forward(self, x: Tensor, time: Tensor, text: Tensor) -> Tensor:
        x = x + self.second(self.first(x) + self.time(F.silu(time))[..., None, None])
        tokens = self.enter(self.group_norm(x).flatten(2).mT)
        tokens = tokens + self.attend(0, tokens)
        tokens = tokens + self.attend(1, tokens, text)
        value, gate = self.widen(self.norms[2](tokens)).chunk(2, -1)
        tokens = tokens + self.narrow(value * F.gelu(gate))
        x = x + self.leave(tokens).mT.reshape(x.shape)
        return self.smooth(F.interpolate(x, scale_factor=2))
