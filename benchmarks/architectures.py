"""Models with random weights, in a usual size for benchmarks and a small one for tests. Nothing is downloaded."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn

#: A model whose first output is a tensor, and its keyword arguments.
Example = tuple[nn.Module, dict[str, Any]]


def _tokens(batch: int, length: int) -> Tensor:
    return torch.randint(3, 100, (batch, length))


def t5(small: bool) -> Example:
    sizes = {"num_layers": 1, "d_model": 32, "d_kv": 16, "d_ff": 48, "num_heads": 2, "vocab_size": 100} if small else {}
    batch, length = (2, 11) if small else (8, 512)
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1, -3:] = 0
    inputs = {"input_ids": _tokens(batch, length), "decoder_input_ids": _tokens(batch, length // 2)}
    return transformers.T5Model(transformers.T5Config(use_cache=False, **sizes)), {**inputs, "attention_mask": mask}


def vit(small: bool) -> Example:
    sizes = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    config = transformers.ViTConfig(**sizes, image_size=48) if small else transformers.ViTConfig()
    images = torch.randn(2 if small else 32, 3, config.image_size, config.image_size)
    return transformers.ViTModel(config), {"pixel_values": images}


def whisper(small: bool) -> Example:
    layers, width, heads, frames = (1, 32, 2, 10) if small else (6, 512, 8, 1500)
    half = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    sizes = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in half.items()}
    config = transformers.WhisperConfig(d_model=width, max_source_positions=frames, use_cache=False, **sizes)
    batch, length = (2, 5) if small else (8, 64)
    inputs = {"input_features": torch.randn(batch, 80, 2 * frames), "decoder_input_ids": _tokens(batch, length)}
    return transformers.WhisperModel(config), inputs


def resnet(small: bool) -> Example:
    sizes = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]} if small else {}
    images = torch.randn(2, 3, 32, 32) if small else torch.randn(32, 3, 224, 224)
    return transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes)), {"pixel_values": images}


def mixture_of_experts(small: bool) -> Example:
    layers, width, heads = (1, 32, 2) if small else (4, 1024, 16)
    config = transformers.MixtralConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=2 * width,
        num_attention_heads=heads,
        num_key_value_heads=heads // 2,
        vocab_size=100,
        use_cache=False,
    )
    return transformers.MixtralModel(config), {"input_ids": _tokens(2, 11) if small else _tokens(4, 512)}


class Recommender(nn.Module):
    """After DLRM: the dot products of all pairs of features go through an MLP."""

    def __init__(self, fields: int, rows: int, width: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for _ in range(fields))
        self.bottom = nn.Sequential(nn.Linear(13, 4 * width), nn.ReLU(), nn.Linear(4 * width, width), nn.ReLU())
        self.pairs = nn.Buffer(torch.tril_indices(fields + 1, fields + 1, -1))
        widths = [width + self.pairs.shape[1], 8 * width, 4 * width]
        self.top = nn.Sequential(
            nn.Linear(*widths[:2]), nn.ReLU(), nn.Linear(*widths[1:]), nn.ReLU(), nn.Linear(widths[2], 1)
        )

    def forward(self, dense: Tensor, sparse: Tensor) -> tuple[Tensor]:
        x = self.bottom(dense)
        features = torch.stack([x, *(table(sparse[:, i]) for i, table in enumerate(self.tables))], 1)
        products = (features @ features.mT)[:, self.pairs[0], self.pairs[1]]
        return (self.top(torch.cat([x, products], 1)).sigmoid(),)


def recommender(small: bool) -> Example:
    fields, rows, width, batch = (3, 20, 8, 6) if small else (26, 100_000, 128, 8192)
    inputs = {"dense": torch.randn(batch, 13), "sparse": torch.randint(rows, (batch, fields))}
    return Recommender(fields, rows, width), inputs


def gpt2_with_loss(small: bool) -> Example:
    sizes = {"n_layer": 1, "n_embd": 32, "n_head": 2, "vocab_size": 101, "n_positions": 16} if small else {}
    config = transformers.GPT2Config(use_cache=False, resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0, **sizes)
    tokens = _tokens(2, 11) if small else torch.randint(config.vocab_size, (8, 1024))
    model = transformers.GPT2LMHeadModel(config)
    # Without this, a warning breaks the graph before the loss.
    model.loss_type = "ForCausalLM"
    return model, {"input_ids": tokens, "labels": tokens}


ARCHITECTURES: dict[str, Callable[[bool], Example]] = {
    make.__name__: make for make in (t5, vit, whisper, resnet, mixture_of_experts, recommender)
}


def placed(example: Example, device: str, dtype: torch.dtype = torch.float32) -> Example:
    model, inputs = example
    moved = {name: x.to(device, dtype if x.is_floating_point() else None) for name, x in inputs.items()}
    return model.to(device, dtype), moved
