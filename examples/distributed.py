"""Trains a compiled model on several processes, and checks each loss against one eager process.

torchrun --standalone --nproc-per-node 2 examples/distributed.py ddp fsdp tensor
"""

import argparse
import copy
import os
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WIDTH, ROWS_PER_RANK, STEPS = 256, 8, 5


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


def ddp(model: nn.Sequential, mesh: DeviceMesh) -> nn.Module:
    # The graph is cut at each bucket, so that communication overlaps the backward pass. These are small to show that.
    wrapped = nn.parallel.DistributedDataParallel(model, process_group=mesh.get_group(), bucket_cap_mb=1)
    wrapped.compile(backend="braze")
    return wrapped


def fsdp(model: nn.Sequential, mesh: DeviceMesh) -> nn.Module:
    # FSDP's hooks run between the blocks, which all share one compiled graph.
    for block in model:
        block.compile(backend="braze")
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    return model


def tensor(model: nn.Sequential, mesh: DeviceMesh) -> nn.Module:
    for block in model:
        parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return torch.compile(model, backend="braze", fullgraph=True)


def train(parallelize: Callable[[nn.Sequential, DeviceMesh], nn.Module], mesh: DeviceMesh) -> list[float]:
    torch.manual_seed(0)
    alone = nn.Sequential(Block(), Block()).to(mesh.device_type)
    batch = torch.randn(2, mesh.size() * ROWS_PER_RANK, WIDTH).to(mesh.device_type)
    share = batch if parallelize is tensor else batch.chunk(mesh.size(), 1)[mesh.get_rank()]
    model = parallelize(copy.deepcopy(alone), mesh)
    losses, expected = losses_of(model, *share), losses_of(alone, *batch)
    dist.all_reduce(losses)
    torch.testing.assert_close(losses / mesh.size(), expected)
    return expected.tolist()


def losses_of(model: nn.Module, x: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    # One foreach op cannot take both DTensors and plain tensors.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, foreach=False)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def main() -> None:
    ways = {way.__name__: way for way in (ddp, fsdp, tensor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="+", choices=ways)
    names = parser.parse_args().ways
    device = "cuda" if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]) else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    for name in names:
        losses = train(ways[name], mesh)
        if dist.get_rank() == 0:
            print(f"{name}: the loss went from {losses[0]:.4f} to {losses[-1]:.4f}, as on one process", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
