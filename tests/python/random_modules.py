"""Makes a module from a seed, as people build them, with a random subset of its parameters frozen."""

import contextlib
import math
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

CLASSES = 50


def wide(x):
    """`x.float()`, but for the run in float64."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


class Step(nn.Module):
    """A function of this module, which holds its parts, and of a [batch, tokens, width] tensor."""

    def __init__(self, name, function, **parts):
        super().__init__()
        self.name, self.function = name, function
        for key, part in parts.items():
            setattr(self, key, part)

    def forward(self, x):
        return self.function(self, x)

    def __str__(self):
        inner = [str(step) for step in self.children() if isinstance(step, Step)]
        return self.name + (f"({', '.join(inner)})" if inner else "")


def _scale(width):
    return nn.Parameter(torch.rand(width) + 0.5)


def _dense(draw, width, out=None):
    return nn.Linear(width, out or width, bias=draw.random() < 0.5)


def linear(draw, width):
    return Step("linear", lambda m, x: m.layer(x), layer=_dense(draw, width))


def lora(draw, width):
    rank = draw.choice([4, 8, 16])
    parts = {"base": _dense(draw, width), "down": nn.Linear(width, rank, False), "up": nn.Linear(rank, width, False)}
    return Step("lora", lambda m, x: m.base(x) + m.up(m.down(x)) * 2, **parts)


def _rms_by_hand(m, x):
    y = wide(x)
    return m.scale * (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def _layer_norm_by_hand(m, x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * m.scale


NORMS = {
    "rms by hand": _rms_by_hand,
    "rms with 1 + scale": lambda m, x: (F.rms_norm(wide(x), x.shape[-1:], eps=1e-6) * (1 + wide(m.scale))).to(x.dtype),
    "rms": lambda m, x: F.rms_norm(x, x.shape[-1:], m.scale.to(x.dtype), 1e-6),
    "layer norm by hand": _layer_norm_by_hand,
    "layer norm": lambda m, x: F.layer_norm(x, x.shape[-1:], m.scale, m.shift),
    "group norm": lambda m, x: F.group_norm(x.mT, 2, m.scale, m.shift).mT,
    "batch norm": lambda m, x: F.batch_norm(x.flatten(0, 1), m.mean, m.var, m.scale, m.shift, True).view(x.shape),
    "unit length": lambda m, x: F.normalize(x, dim=-1) * m.scale * 4,
    "softmax": lambda m, x: (x * m.scale).softmax(-1) * 8,
}


def norm(draw, width):
    name = draw.choice(list(NORMS))
    buffers = {"mean": nn.Buffer(torch.zeros(width)), "var": nn.Buffer(torch.ones(width))}
    return Step(name, NORMS[name], scale=_scale(width), shift=nn.Parameter(torch.randn(width) / 4), **buffers)


ACTIVATIONS = {
    "gelu": F.gelu,
    "tanh gelu": lambda x: F.gelu(x, approximate="tanh"),
    "gelu by hand": lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "silu": F.silu,
    "relu": F.relu,
    "squared relu": lambda x: F.relu(x).square(),
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
}


def mlp(draw, width):
    name, inner = draw.choice(list(ACTIVATIONS)), draw.choice([width, 2 * width, 72, 136])
    activation = ACTIVATIONS[name]

    def chunked(m, x):
        gate, value = m.up(x).chunk(2, -1)
        return m.down(activation(gate) * value)

    form, function = draw.choice(
        [
            ("mlp", lambda m, x: m.down(activation(m.up(x)))),
            ("gate", lambda m, x: m.down(activation(m.gate(x)) * m.up(x))),
            ("chunked gate", chunked),
        ]
    )
    up = _dense(draw, width, 2 * inner if function is chunked else inner)
    return Step(f"{name} {form}", function, up=up, gate=_dense(draw, width, inner), down=_dense(draw, inner, width))


def _rotated(x):
    first, second = x.chunk(2, -1)
    angles = torch.arange(x.shape[-2], device=x.device)[:, None] * torch.arange(first.shape[-1], device=x.device) / 16
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def attention(draw, width):
    heads, size = draw.choice([(1, 32), (2, 16), (2, 8), (4, 16)])
    by_name, causal, capped, rotary = (draw.random() < share for share in (0.4, 0.5, 0.3, 0.3))

    def function(m, x):
        q, k, v = m.qkv(x).unflatten(-1, (3, heads, size)).permute(2, 0, 3, 1, 4)
        if rotary:
            q, k = _rotated(q), _rotated(k)
        if by_name:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=causal)
        else:
            scores = wide(q @ k.mT) / math.sqrt(size)
            scores = 3 * torch.tanh(scores / 3) if capped else scores
            if causal:
                hidden = torch.ones(scores.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
                scores = scores.masked_fill(hidden, -torch.inf)
            mixed = scores.softmax(-1).to(v.dtype) @ v
        return m.out(mixed.transpose(1, 2).flatten(2))

    name = f"attention({by_name=}, {causal=}, {capped=}, {rotary=})"
    return Step(name, function, qkv=_dense(draw, width, 3 * heads * size), out=_dense(draw, heads * size, width))


def running_centre(draw, width):
    def before(m, x):
        m.centre.lerp_(x.detach().mean((0, 1)).to(m.centre.dtype), 0.25)
        return (x - m.centre.clone()) * m.scale

    def after(m, x):
        y = (x - m.centre) * m.scale
        m.centre.mul_(0.75).add_(x.detach().mean((0, 1)), alpha=0.25)
        return y

    function = draw.choice([before, after])
    return Step(f"centre {function.__name__}", function, centre=nn.Buffer(torch.randn(width)), scale=_scale(width))


def float32_block(draw, width):
    def function(m, x):
        with torch.autocast(x.device.type, enabled=False):
            return F.linear(wide(x), wide(m.layer.weight)).to(x.dtype)

    return Step("float32 block", function, layer=nn.Linear(width, width, False))


def norm_then_layer(draw, width):
    parts = [norm(draw, width), draw.choice([linear, linear, lora, mlp])(draw, width)]
    first, second = parts if draw.random() < 0.7 else reversed(parts)
    return Step("pair", lambda m, x: m.second(m.first(x)), first=first, second=second)


def block(draw, width):
    kinds = [linear, lora, norm, mlp, attention, running_centre, float32_block, norm_then_layer]
    step = draw.choices(kinds, [2, 1, 2, 2, 2, 1, 1, 5])[0](draw, width)
    # Eager would update a buffer again when it recomputes.
    if draw.random() < 0.2 and "centre" not in str(step) and "batch norm" not in str(step):
        step = Step("checkpoint", lambda m, x: checkpoint(m.step, x, use_reentrant=False), step=step)
    if draw.random() < 0.35:
        step = Step("residual", lambda m, x: x + m.step(x), step=step)
    return step


LOSSES = {
    "no loss": lambda m, x, labels: x,
    "squared error": lambda m, x, labels: F.mse_loss(wide(x), labels.unsqueeze(-1).expand(x.shape).to(wide(x)) / 50),
    "cross entropy": lambda m, x, labels: F.cross_entropy(wide(m.head(x)).flatten(0, 1), labels.flatten()),
    "logsumexp": lambda m, x, labels: m.head(x).logsumexp(-1),
    "contrastive": lambda m, x, labels: wide(x[0] @ x[-1].T / 8).log_softmax(0).diagonal().mean(),
    "peak": lambda m, x, labels: x.amax(-1),
}


class Model(nn.Module):
    def __init__(self, draw, width):
        super().__init__()
        self.table = nn.Embedding(CLASSES, width) if draw.random() < 0.1 else None
        self.blocks = nn.Sequential(*(block(draw, width) for _ in range(draw.choice([1, 1, 1, 2, 2, 3]))))
        self.loss = draw.choices(list(LOSSES), [8, 1, 2, 1, 1, 1])[0]
        self.head = nn.Linear(width, CLASSES, False)

    def forward(self, x, labels):
        return LOSSES[self.loss](self, self.blocks(x if self.table is None else x + self.table(labels)), labels)


@dataclass
class Program:
    model: Model
    #: The arguments of each call. With several, their sizes differ.
    calls: list
    #: The type under autocast, or None.
    autocast: torch.dtype | None

    def precision(self, device):
        return torch.autocast(device, self.autocast) if self.autocast else contextlib.nullcontext()

    def __str__(self):
        trained = [name for name, parameter in self.model.named_parameters() if parameter.requires_grad]
        x = self.calls[0][0]
        return (
            f"{'embedding, ' * bool(self.model.table)}{', '.join(map(str, self.model.blocks))}, {self.model.loss}; "
            f"{x.dtype} under {self.autocast}; {[tuple(x.shape) for x, _ in self.calls]}; "
            f"trains {['x'] * x.requires_grad + trained}"
        )


def random_program(seed, device):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    width = draw.choice([16, 32, 40, 64, 64, 128, 136, 22])
    dtype, autocast = draw.choices(
        [(torch.bfloat16, None), (torch.float16, None), (torch.float32, None), (torch.float32, torch.bfloat16)],
        [5, 1, 2, 2],
    )[0]
    model = Model(draw, width).to(device, dtype)
    share = draw.choice([0, 0.3, 0.3, 0.6, 1])
    for parameter in model.parameters():
        parameter.requires_grad_(draw.random() < share)
    batch, trains_input = draw.choice([1, 2, 3]), draw.random() < 0.8
    calls = [
        (
            torch.randn(batch, tokens, width).to(device, dtype).requires_grad_(trains_input),
            torch.randint(CLASSES, (batch, tokens)).to(device),
        )
        for tokens in draw.sample([5, 8, 16, 24, 33, 48, 64], 2 if draw.random() < 0.15 else 1)
    ]
    return Program(model, calls, autocast)
