"""Hugging Face models: small ones with random weights, and under `--whole` the pretrained ones."""

import pytest
import torch
import transformers

from architectures import ARCHITECTURES, placed
from comparison import assert_sums_close, recorded, schedulers_of

ENCODER = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
SMALL = {
    "openai-community/gpt2": lambda: transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2),
    "google-bert/bert-base-uncased": lambda: transformers.BertConfig(**ENCODER),
    "google-t5/t5-small": lambda: transformers.T5Config(num_layers=1, d_model=32, d_kv=16, d_ff=48, num_heads=2),
    "google/vit-base-patch16-224": lambda: transformers.ViTConfig(**ENCODER),
}


@pytest.fixture
def load(pytestconfig, device):
    def load(kind, name):
        model = kind.from_pretrained(name) if pytestconfig.getoption("whole") else kind.from_config(SMALL[name]())
        return model.to(device).eval().requires_grad_(False)

    return load


@pytest.mark.parametrize("name", SMALL)
def test_outputs_match_eager(name, load, device):
    model = load(transformers.AutoModel, name)
    tokens = torch.randint(1000, 2000, (2, 11), device=device)
    inputs = {"input_ids": tokens, "attention_mask": (tokens > 0).long()}
    inputs["attention_mask"][1, 8:] = 0
    if "t5" in name:
        inputs["decoder_input_ids"] = tokens[:, :5]
    if "vit" in name:
        inputs = {"pixel_values": torch.randn(1, 3, 224, 224, device=device)}
    compiled, recorder = recorded(model, fullgraph=False)
    # cuDNN's convolutions round to TF32 by default, which would hide our own errors.
    with torch.backends.cudnn.flags(allow_tf32=False):
        got, expected = (run(**inputs).last_hidden_state for run in (compiled, model))
    assert (got - expected).norm() <= 1e-5 * expected.norm()
    assert "matmul" in schedulers_of(recorder.report())
    assert [op for op in recorder.report().fallbacks if "attention" not in op and "convolution" not in op] == []


def test_gpt2_generates_eagers_text(load, device):
    model = load(transformers.AutoModelForCausalLM, "openai-community/gpt2")
    prompt = torch.tensor([[464, 3139, 286, 4881, 318]], device=device)
    settings = {"attention_mask": torch.ones_like(prompt), "max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    expected = model.generate(prompt, **settings)
    model.forward, recorder = recorded(model.forward, fullgraph=False)
    assert torch.equal(model.generate(prompt, **settings), expected)
    assert "normalization" in schedulers_of(recorder.report())


#: By parts of their names.
LEFT_TO_PYTORCH = {
    "vit": ["convolution"],
    "whisper": ["convolution"],
    "resnet": ["convolution"],
    "mixture_of_experts": ["topk", "sort", "histc", "grouped_mm", "index_copy", "index_put"],
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_matches_eager(name, device):
    # PyTorch traces a grouped matmul in no other type.
    dtype = torch.bfloat16 if name == "mixture_of_experts" else torch.float32
    model, inputs = placed(ARCHITECTURES[name](small=True), device, dtype)
    compiled, recorder = recorded(model.eval())
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        got, expected = (run(**inputs)[0] for run in (compiled, model))
    assert_sums_close(got, expected)
    report, left = recorder.report(), ["attention", *LEFT_TO_PYTORCH.get(name, [])]
    assert [op for op in report.fallbacks if not any(part in op for part in left)] == []
    assert set(schedulers_of(report)) - {"expr_eval"}


def test_a_static_cache_is_written_in_place(device):
    config = transformers.LlamaConfig(**ENCODER, vocab_size=100)
    model = transformers.LlamaForCausalLM(config).to(device).eval().requires_grad_(False)
    compiled, recorder = recorded(model)
    tokens, logits = torch.randint(100, (2, 7), device=device), []
    for step in model, compiled:
        cache = transformers.StaticCache(config, max_cache_len=16)
        model(tokens[:, :4], past_key_values=cache)
        logits.append(torch.cat([step(token, past_key_values=cache).logits for token in tokens[:, 4:].split(1, 1)], 1))
    assert_sums_close(logits[1], logits[0])
    assert [op for op in recorder.report().fallbacks if "attention" not in op] == ["aten.index_copy_.default"] * 6
