"""Splits a model between the ranks."""

import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def tensor_parallel(llama):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for layer in llama.model.layers:
        plan = {"gate_proj": ColwiseParallel(), "up_proj": ColwiseParallel(), "down_proj": RowwiseParallel()}
        parallelize_module(layer.mlp, mesh, plan)
    return llama


def fully_sharded(llama):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for module in (*llama.model.layers, llama):
        fully_shard(module, mesh=mesh)
    return llama
