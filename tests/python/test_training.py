import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from architectures import gpt2_with_loss, placed
from comparison import assert_close, assert_sums_close, recorded, schedulers_of

VOCABULARY, WIDTH, TOKENS = 23, 32, 12


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)])
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens):
        x = self.embedding(tokens)
        q, k, v = self.qkv(self.norms[0](x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        future = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool, device=x.device).triu(1)
        weights = (q @ k.mT / 3).masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        logits = self.head(x + self.mlp(self.norms[1](x)))
        return F.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten())


def twins(model):
    return model, copy.deepcopy(model)


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients_and_20_steps_match_eager(dynamic, device):
    eager, ours = twins(Transformer().to(device))
    compiled, recorder = recorded(ours, dynamic=dynamic)
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5) for model in (eager, ours)]
    for step in range(20):
        tokens = torch.randint(VOCABULARY, (5, TOKENS - dynamic * (step % 3)), device=device)
        losses = [eager(tokens), compiled(tokens)]
        assert_close(losses[1], losses[0])
        for loss, optimizer in zip(losses, optimizers, strict=True):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        for mine, theirs in zip(ours.parameters(), eager.parameters(), strict=True):
            assert_sums_close(mine.grad, theirs.grad)
    assert set(recorder.report().fallbacks) == {"aten.embedding_dense_backward.default"}
    assert {"matmul", "normalization"} <= set(schedulers_of(recorder.report()))


def test_training_under_autocast(device):
    eager, ours = twins(Transformer().to(device))
    tokens = torch.randint(VOCABULARY, (5, TOKENS), device=device)
    exact = torch.autograd.grad(eager(tokens), eager.parameters())

    def error_of(model):
        with torch.autocast(device, torch.bfloat16):
            loss = model(tokens)
        gradients = torch.autograd.grad(loss, model.parameters())
        return torch.cat([(a - b).flatten() for a, b in zip(gradients, exact, strict=True)]).norm()

    compiled, recorder = recorded(ours)
    assert 0 < error_of(compiled) <= 1.1 * error_of(eager)
    assert {"matmul", "normalization"} <= set(schedulers_of(recorder.report()))


def test_gpt2_trains_under_autocast_with_adamw(device):
    exact, inputs = placed(gpt2_with_loss(small=True), device)
    eager, ours = copy.deepcopy(exact), copy.deepcopy(exact)

    def train(model, wrap, autocast):
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, foreach=True)
        forward, update = wrap(model, True), wrap(optimizer.step, False)
        losses, gradients = [], []
        for _ in range(8):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, autocast):
                loss = forward(**inputs).loss
            loss.backward()
            losses.append(loss.detach())
            gradients.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))
            update()
        return torch.stack(losses), gradients[0]

    def compiled(function, fullgraph):
        run, recorder = recorded(function, fullgraph=fullgraph)
        recorders.append(recorder)
        return run

    recorders = []
    losses, gradient = train(exact, lambda function, _: function, False)
    _, eager_gradient = train(eager, lambda function, _: function, True)
    our_losses, our_gradient = train(ours, compiled, True)
    assert (our_gradient - gradient).norm() <= 1.1 * (eager_gradient - gradient).norm()
    torch.testing.assert_close(our_losses, losses, rtol=2e-2, atol=0)
    assert our_losses[-1] < 0.8 * our_losses[0]
    model, optimizer = (recorder.report() for recorder in recorders)
    assert {op for op in model.fallbacks if "attention" not in op} == {"aten.embedding_dense_backward.default"}
    assert (optimizer.fallbacks, set(schedulers_of(optimizer))) == ([], {"pointwise"})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_gradient_finds_a_16_bit_maximum(dtype, device):
    def function(x):
        return (x * 1.1).amax(1)

    x = torch.randn(30, 200, dtype=dtype, device=device, requires_grad=True)
    compiled, recorder = recorded(function)
    assert_close(*(torch.autograd.grad(run(x).sum(), x)[0] for run in (compiled, function)))
    assert schedulers_of(recorder.report()) == ["normalization"] * 2


def test_a_loss_saves_only_its_16_bit_logits(device):
    def loss_of(x, targets):
        return F.cross_entropy((x * 7.3).float(), targets)

    def save(tensor):
        saved.append(tensor)
        return tensor

    x, saved = torch.randn(30, 500, dtype=torch.bfloat16, device=device, requires_grad=True), []
    targets = torch.randint(500, (30,), device=device)
    compiled, recorder = recorded(loss_of)
    with torch.autograd.graph.saved_tensors_hooks(save, lambda tensor: tensor):
        loss = compiled(x, targets)
    assert_sums_close(*(torch.autograd.grad(value, x)[0] for value in (loss, loss_of(x, targets))))
    assert sum(tensor.nbytes for tensor in saved) < 1.1 * x.nbytes
    assert set(schedulers_of(recorder.report())) <= {"normalization", "reduction"}


@pytest.mark.parametrize("norm", [torch.nn.LayerNorm(16), torch.nn.GroupNorm(2, 16), torch.nn.BatchNorm1d(16)], ids=str)
def test_float32_norms_of_16_bit_inputs_save_float32_statistics(norm):
    x, gradient = (torch.randn(4, 16, 16) / 10 + 3).bfloat16().requires_grad_(), torch.randn(4, 16, 16).bfloat16()
    compiled, recorder = recorded(norm)
    exact_norm = copy.deepcopy(norm).double()
    (ours,) = torch.autograd.grad(compiled(x), norm.weight, gradient)
    (exact,) = torch.autograd.grad(exact_norm(x.double()), exact_norm.weight, gradient.double())
    assert (ours - exact).norm() < 1e-4 * exact.norm()
    assert "normalization" in schedulers_of(recorder.report())


def test_batch_norm_updates_its_statistics(device):
    eager, ours = twins(nn.Sequential(nn.BatchNorm2d(6), nn.SiLU(), nn.GroupNorm(2, 6)).to(device))
    compiled, recorder = recorded(ours)
    x, weights = torch.randn(2, 4, 6, 5, 5, device=device)
    for model in eager, compiled:
        (model(x) * weights).sum().backward()
    for mine, theirs in zip(ours.buffers(), eager.buffers(), strict=True):
        assert_close(mine, theirs)
    for mine, theirs in zip(ours.parameters(), eager.parameters(), strict=True):
        assert_sums_close(mine.grad, theirs.grad)
    assert recorder.report().fallbacks == []
    assert "normalization" in schedulers_of(recorder.report())


@pytest.mark.parametrize(("count", "disable"), [(200, []), (6, ["horizontal_fusion"])])
def test_an_adam_step_is_fused(count, disable, device):
    eager, ours = twins(nn.ParameterList(torch.randn(3 + i % 5, 4 + i % 7, device=device) for i in range(count)))
    optimizers = [torch.optim.Adam(model.parameters(), lr=0.01, foreach=True) for model in (eager, ours)]
    step, recorder = recorded(optimizers[1].step, fullgraph=False, options={"disable": disable})
    for mine, theirs in zip(ours, eager, strict=True):
        mine.grad = theirs.grad = torch.randn_like(mine)
    for _ in range(2):
        optimizers[0].step()
        step()
    for mine, theirs in zip(ours, eager, strict=True):
        assert_sums_close(mine, theirs)
    report = recorder.report()
    assert (report.fallbacks, set(schedulers_of(report))) == ([], {"pointwise"})
    assert (report.launches >= 2 * count) == bool(disable)
