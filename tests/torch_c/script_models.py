"""Models to save as TorchScript. Its compiler reads the annotations, in `typing`'s spelling."""

# ruff: noqa: UP006, UP035

import enum
import math
from typing import Dict, List, NamedTuple, Optional, Tuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        self.shortcut = nn.Identity()
        if stride != 1:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.shortcut = nn.Sequential(projection, nn.BatchNorm2d(outputs))

    def forward(self, x):
        y = self.body(x)
        y += self.shortcut(x)
        return y.relu_()


def resnet18(width=64):
    layers = [nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)]
    layers += [nn.MaxPool2d(3, 2, 1), Residual(width, width, 1), Residual(width, width, 1)]
    for inputs in (width, 2 * width, 4 * width):
        layers += [Residual(inputs, 2 * inputs, 2), Residual(2 * inputs, 2 * inputs, 1)]
    model = nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 1000)
    )
    for norm in (m for m in model.modules() if isinstance(m, nn.BatchNorm2d)):
        for values in (norm.weight, norm.running_var):
            nn.init.uniform_(values, 0.5, 1.5)
        for values in (norm.bias, norm.running_mean):
            nn.init.normal_(values, 0, 0.1)
    return model.eval()


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.lstm = nn.LSTM(8, 4, 2, bidirectional=True)
        self.gru = nn.GRU(8, 8)
        self.norm = nn.LayerNorm(8)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(8, 5), nn.GELU(), nn.LogSoftmax(-1))

    def forward(self, tokens):
        x, (_, cell) = self.lstm(self.embedding(tokens))
        x, _ = self.gru(x)
        return self.head(self.norm(x)), cell


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2)

    def forward(self, x):
        mask = torch.full((x.size(0), x.size(0)), float("-inf")).triu(1)
        return self.encoder(x, mask)


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, 4, 3, groups=4),
            nn.ReLU6(),
            nn.GroupNorm(2, 4),
            nn.ReflectionPad2d(1),
            nn.AvgPool2d(2),
            nn.Hardswish(),
            nn.ConvTranspose2d(4, 2, 2, 2),
            nn.LeakyReLU(0.1),
            nn.InstanceNorm2d(2),
            nn.Upsample(scale_factor=2.0),
        )

    def forward(self, x):
        x = F.interpolate(self.layers(x), size=(5, 7), mode="bilinear", align_corners=False)
        return F.pad(x, [1, 2]).mean([2, 3]), F.normalize(x.flatten(1))


class Shapes(nn.Module):
    def forward(self, x):
        rows, columns = x.shape
        first, second = x.chunk(2, 1)
        y = torch.cat([second, first * 2], dim=-1).view(rows * 2, columns // 2)[1:, ::2]
        y[0] = 1.5
        y[:, 1:] += 1
        picked = x[torch.tensor([2, 0])][:, None].double()
        mask = torch.arange(columns, device=x.device) > 2
        filled = (1 - x).masked_fill(mask, -1e9).softmax(-1) / 3
        ones = torch.ones_like(x, dtype=torch.int64) + torch.zeros(columns, dtype=x.dtype)
        return y, picked, filled, ones, x.max(1)[1], x.sum(), x.argmax(), x.t().contiguous() @ x


class Loops(nn.Module):
    def forward(self, x, steps: int):
        total = 0
        for i in range(1, steps, 2):
            if i == 3:
                continue
            if i > 8:
                break
            total += i
            x = x + i
        while x.sum() < 1000:
            x = x * 2
            if total % 7 == 6:
                return x, -total
        for row, weight in zip(x, [0.5, 2.0]):
            total += int(row[0] * weight)
        return x, total


class Collections(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4) for _ in range(2)])
        self.widths, self.scales, self.flags = [1, 3], [0.5, 1e-30], [True, False]
        self.names = {"first": 0, 'la"st\n': -1}
        self.others = [torch.ones(4), torch.arange(4.0)]
        self.nested = (2**40, ("é", None), [["a"], ["b", "c"]])

    def forward(self, x):
        outputs: List[Tensor] = []
        for i, layer in enumerate(self.layers):
            x = layer(x) * self.scales[i] + self.others[i]
            outputs.append(x)
        outputs.insert(0, outputs.pop())
        outputs += [part.sum(1, keepdim=True).expand_as(x) for part in x.split(self.widths, 1)]
        named: Dict[str, Tensor] = {}
        for name, position in self.names.items():
            named[name + "!"] = outputs[position]
        sizes = list(x.shape)[-2:] + [len(named)] * 2
        sizes[0] -= 1
        del sizes[1]
        found = 3 in sizes and "first!" in named and self.flags[0] and sizes != [1]
        text = "{} of {}, {}".format(sizes, self.nested[0], ",".join(named.keys()))
        return torch.stack(outputs[1:]), named.get("none", x), found, text, self.nested[1]


class Optionals(nn.Module):
    def forward(self, x, bias: Optional[Tensor] = None, pair: Optional[Tuple[int, float]] = None):
        if bias is not None:
            x = x + bias
        scale = 1.0 if pair is None else pair[0] * pair[1]
        if scale < 0:
            raise ValueError("the scale is negative")
        return x * scale, bias


class Numbers(nn.Module):
    def forward(self, a: int, b: float, word: str):
        whole = (a // 2, a % 3, -a, abs(a), min(a, 2), a & 6, a << 2, int(b), math.floor(b))
        real = (a / 2, b // 2, b % 2, b**2, math.sqrt(abs(b)), max(b, 1.0), float(a), -1e-7 * b)
        return whole, real, a < b or not bool(a), word == "two", len(word), str(a) + word[1:]


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


class Mode(enum.Enum):
    SUM = 1
    PRODUCT = 2


@torch.jit.script
class Tally:
    def __init__(self, start: float):
        self.total = start

    def add(self, amount: float, times: int = 2):
        self.total += amount * times


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls, self.mode = 0, Mode.PRODUCT
        self.register_buffer("seen", torch.zeros(2))

    def bounds(self, x) -> Pair:
        return Pair(x.min(), x.max())

    def forward(self, x):
        self.calls += 1
        with torch.no_grad():
            self.seen += x
        tally = Tally(1.0)
        tally.add(float(self.bounds(x).high))
        return (self.seen * x if self.mode == Mode.PRODUCT else x), self.calls, tally.total
