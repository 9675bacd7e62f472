"""One small training in many set-ups, and what the watcher must report of it, worked out without Outfeed.

`launch` starts the ranks, which train each set-up of the table unwatched and then watched.
"""

import contextlib
import functools
import gc
import importlib
import json
import logging
import math
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.utils.checkpoint import checkpoint

import outfeed.torch
from tests.support.harness import wait_until
from tests.support.jobs import Job

STEPS, ROWS, RATE, CLIP = 5, 16, 0.1, 0.25
EVERY = 2
FAULT_STEP = 3  # It has no summaries, so only the probes can place a fault.


@dataclass(frozen=True)
class Setup:
    wrapper: str = "none"
    watch_first: bool = False  # Before any wrapping. Otherwise after it.
    watch_inner: bool = False  # After it, but given the bare model, as the trainers' adapters do.
    compile: str | None = None  # A backend.
    compile_blocks: bool = False
    checkpointing: str | None = None
    precision: str = "float32"
    microbatches: int = 1
    first_step: int = 0
    loggers: tuple | None = None  # The ranks that log; by default all.
    watchers: tuple | None = None
    fault: str | None = None  # On the last rank, in the last microbatch but one.


_OF_THE_WATCHER = {"watch_first": False, "watch_inner": False, "first_step": 0, "loggers": None, "watchers": None}


class Magnitude(nn.Module):
    """It has no derivative at 0, where its forward pass is still finite."""

    def forward(self, x):
        return x.double().square().sqrt().to(x.dtype)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        # Not in the order in which they run.
        self.down, self.act, self.up, self.norm = nn.Linear(10, 6), nn.Tanh(), nn.Linear(6, 10), nn.LayerNorm(6)

    def forward(self, x):
        return x + self.down(self.act(self.up(self.norm(x))))


class Model(nn.Module):
    """Some sizes are odd, so that shards are uneven, padded or empty."""

    def __init__(self, checkpointing=None):
        super().__init__()
        self.embed, self.magnitude = nn.Linear(5, 6, bias=False), Magnitude()
        self.blocks, self.head = nn.ModuleList([Block(), Block()]), nn.Linear(6, 1)
        self.checkpointing = checkpointing
        self.blocks[1].norm.requires_grad_(False)

    def forward(self, x):
        x = self.magnitude(self.embed(x))
        for block in self.blocks:
            if self.checkpointing in ("reentrant", "plain"):
                x = checkpoint(block, x, use_reentrant=self.checkpointing == "reentrant")
            else:
                x = block(x)
        return self.head(x)


def new_model(setup):
    torch.manual_seed(0)
    model = Model(setup.checkpointing)
    # Without `use_orig_params`, FSDP cannot freeze a part of what it flattens.
    return model.requires_grad_(True) if "flat" in setup.wrapper else model


def batches(setup):
    random = torch.Generator().manual_seed(1)
    data = torch.randn(STEPS, setup.microbatches, ROWS, 5, generator=random)
    if setup.fault:
        data[FAULT_STEP, max(setup.microbatches - 2, 0), -1] = 0 if setup.fault == "backward" else math.nan
    return data


def loss_of(output):
    return (output.float() - 3).square().mean()


def expected_of(setup):
    """Of one process without wrappers, in float64: by step, every tensor that has a summary, and every number."""
    model, seen, steps = new_model(replace(setup, checkpointing=None)).double(), {}, {}
    for name, module in model.named_modules():
        key = f"{name}/output" if name else "output"
        module.register_forward_hook(lambda _, __, output, key=key: seen.setdefault(key, []).append(output.detach()))

    def norm(tensors):
        return math.sqrt(sum(float(tensor.square().sum()) for tensor in tensors))

    for step, microbatches in enumerate(batches(setup).double(), setup.first_step):
        seen.clear()
        model.zero_grad()
        for batch in microbatches:
            (loss_of(model(batch)) / setup.microbatches).backward()
        tensors = {"input": microbatches, **{name: torch.stack(outputs) for name, outputs in seen.items()}}
        weights = {name: weight.detach().clone() for name, weight in model.named_parameters()}
        gradients = {name: weight.grad for name, weight in model.named_parameters() if weight.grad is not None}
        unclipped = norm(gradients.values())
        assert unclipped > 2 * CLIP
        gradients = {name: gradient * CLIP / unclipped for name, gradient in gradients.items()}
        numbers = {"watch/unclipped_grad_norm": unclipped, "watch/grad_norm": CLIP}
        numbers["watch/update_ratio"] = RATE * CLIP / norm(weights[name] for name in gradients)
        for name, gradient in gradients.items():
            size = norm([weights[name]])
            numbers[f"watch/update_ratio/{name}"] = RATE * norm([gradient]) / size if size else 1
            weights[name] -= RATE * gradient
        model.load_state_dict(weights)
        steps[step] = tensors | weights | {f"{name}/grad": gradient for name, gradient in gradients.items()}, numbers
    return dict(list(steps.items())[::EVERY])


def assert_numbers_are_the_whole_models(client, run, setup, *, share_of_rows=1):
    close = functools.partial(pytest.approx, rel=1e-3, abs=1e-5)
    if setup.precision != "float32":
        close = functools.partial(pytest.approx, rel=0.1, abs=0.03)
    expected = expected_of(setup)
    for step, (tensors, _) in expected.items():
        found = client.tensor_stats(run, step=step)
        assert found.keys() == tensors.keys(), (step, found.keys() ^ tensors.keys())
        for name, tensor in tensors.items():
            share = share_of_rows if "input" in name or "output" in name else 1
            assert found[name].count == tensor.numel() * share, (step, name)
            if share == 1:
                statistics = [float(x) for x in (tensor.mean(), tensor.std(correction=0), tensor.min(), tensor.max())]
                assert [found[name].mean, found[name].std, found[name].min, found[name].max] == close(statistics), (
                    step,
                    name,
                    found[name].mean,
                    statistics,
                )
    names = next(iter(expected.values()))[1].keys()
    assert {name for name in client.average(run) if name.startswith("watch/")} == names
    for name in names:
        history = client.history(run, name)
        assert history.steps.tolist() == list(expected), name
        wanted = [numbers[name] for _, numbers in expected.values()]
        assert history.values.tolist() == pytest.approx(wanted, rel=1e-3 if setup.precision == "float32" else 0.1), name


def assert_fault_is_placed(client, run, setup, ranks):
    why = client._connection.call("GetWhy", run=run)
    name = "embed.weight/local_grad" if setup.fault == "backward" else "input"
    expected = name, setup.first_step + FAULT_STEP, ranks - 1, max(setup.microbatches - 2, 0)
    assert (why.origin.name, why.origin.step, why.origin.rank, why.origin.microbatch) == expected, why.message


class Trainer:
    """Wraps a model as a set-up says, and updates it."""

    def __init__(self, model, setup):
        self.setup, self.model = setup, model
        self.rank, self.replicas = distributed.get_rank(), distributed.get_world_size()  # Of data parallelism.
        if setup.checkpointing == "wrapper":
            from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing

            apply_activation_checkpointing(model, check_fn=lambda module: isinstance(module, Block))
        self.wrap()
        if setup.compile_blocks:
            for block in model.blocks:
                block.compile(backend=setup.compile)
        elif setup.compile:
            self.model = torch.compile(self.model, backend=setup.compile)

    def wrap(self):
        from torch.distributed import fsdp
        from torch.distributed._composable import replicate
        from torch.distributed.tensor import parallel

        model, words = self.model, self.setup.wrapper.split()
        dtype = torch.bfloat16 if self.setup.precision == "bfloat16" else None
        mesh = mesh_of(2, 2) if "hybrid" in words or {"fsdp2", "tp"} <= set(words) else mesh_of(self.replicas)
        if "tp" in words:
            styles = {"up": parallel.ColwiseParallel, "down": parallel.RowwiseParallel}
            local = {"up": "dtensors" not in words, "down": True}
            for block in model.blocks:
                plan = {name: style(use_local_output=local[name]) for name, style in styles.items()}
                parallel.parallelize_module(block, mesh["inner"], plan)
            self.rank, self.replicas = self.rank // 2, self.replicas // 2
            mesh = mesh["outer"] if mesh.ndim > 1 else None
        if "sequence" in words:
            parallel.parallelize_module(
                model.blocks[0].norm, mesh, parallel.SequenceParallel(sequence_dim=0, use_local_output=True)
            )
        elif "ddp" in words:
            self.model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view="views" in words)
        elif "replicate" in words:
            replicate(model)
        elif "fsdp2" in words:
            policy = fsdp.MixedPrecisionPolicy(dtype, torch.float32)
            for module in (*model.blocks, model):
                fsdp.fully_shard(module, mesh=mesh, mp_policy=policy)
        elif "fsdp1" in words:
            strategy = {"hybrid": "HYBRID_SHARD", "unsharded": "NO_SHARD", "zero2": "SHARD_GRAD_OP"}.get(words[-1])
            self.model = fsdp.FullyShardedDataParallel(
                model,
                auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([Block]),
                sharding_strategy=fsdp.ShardingStrategy[strategy or "FULL_SHARD"],
                mixed_precision=fsdp.MixedPrecision(dtype, torch.float32),
                use_orig_params="flat" not in words,
                device_id=torch.device("cpu"),
                device_mesh=mesh if "hybrid" in words else None,
            )
        self.optimizer = torch.optim.SGD(self.model.parameters(), RATE, foreach=False)

    def backward(self, batch, is_last):
        """Where the wrapper can, it leaves the reduction to the last microbatch."""
        if hasattr(self.model, "set_requires_gradient_sync"):
            self.model.set_requires_gradient_sync(is_last)
        with contextlib.nullcontext() if is_last else getattr(self.model, "no_sync", contextlib.nullcontext)():
            with torch.autocast("cpu", enabled=self.setup.precision == "autocast"):
                loss = loss_of(self.model(batch))
            (loss / self.setup.microbatches).backward()
        return loss

    def update(self):
        if hasattr(self.model, "clip_grad_norm_"):
            self.model.clip_grad_norm_(CLIP)
        elif {"tp", "sequence"} & set(self.setup.wrapper.split()):  # PyTorch's own cannot mix meshes.
            gradients = [weight.grad for weight in self.model.parameters() if weight.grad is not None]
            whole = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in gradients]
            factor = CLIP / float(torch.cat([each.flatten() for each in whole]).norm())
            for gradient in gradients:
                gradient *= factor
        else:
            nn.utils.clip_grad_norm_(self.model.parameters(), CLIP)
        self.optimizer.step()
        self.optimizer.zero_grad()


@functools.cache
def mesh_of(*shape):
    return distributed.device_mesh.init_device_mesh("cpu", shape, mesh_dim_names=("outer", "inner")[-len(shape) :])


def count_collectives():
    return sum(group._get_sequence_number_for_group() for group in distributed.distributed_c10d._world.pg_map)


def train(setup, trainer_class, run=None):
    """Returns the losses, and how many collectives they took."""
    if setup.compile:
        torch.compiler.reset()
    rank, model, losses = distributed.get_rank(), new_model(setup), []
    watches = run is not None and rank in (setup.watchers or [rank])
    if watches and setup.watch_first:
        outfeed.torch.watch(model, run, EVERY)
    trainer = trainer_class(model, setup)
    before = count_collectives()
    if watches and not setup.watch_first:
        outfeed.torch.watch(model if setup.watch_inner else trainer.model, run, EVERY)
    for step, microbatches in enumerate(batches(setup), setup.first_step):
        for index, batch in enumerate(microbatches, 1):
            loss = trainer.backward(batch.chunk(trainer.replicas)[trainer.rank], index == len(microbatches))
            losses.append(loss.item().hex())
        trainer.update()
        if run is not None and rank in (setup.loggers or [rank]):
            run.log({"loss": loss.item()}, step)
    return {"losses": losses, "collectives": count_collectives() - before}


def main(table, folder):
    module, _, name = table.partition(":")
    module, results, warnings = importlib.import_module(module), {}, []
    torch.set_num_threads(1)
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=ranks)
    train_unwatched = functools.cache(lambda setup: train(setup, module.Trainer))
    logging.getLogger("outfeed").addFilter(lambda record: warnings.append(record.getMessage()))
    setups = getattr(module, name)
    for label, setup in setups.items():
        print(label, file=sys.stderr)
        unwatched = train_unwatched(replace(setup, **_OF_THE_WATCHER))
        gc.freeze()  # DeepSpeed collects garbage again and again.
        with outfeed.Run(f"{name}/{label}", attempt_id="one", system_interval=None) as run:
            watched = train(setup, module.Trainer, run)
            distributed.barrier()
            if label == list(setups)[-1]:  # Many jobs do these in this order.
                distributed.destroy_process_group()
        results[label] = {"unwatched": unwatched, "watched": watched, "warnings": warnings.copy()}
        warnings.clear()
    Path(folder, f"{rank}.json").write_text(json.dumps(results))


def launch(table, ranks, server, folder):
    """Gives each rank's results."""
    source = f"os.dup2(2, 1); from tests.support.setups import main; main({table!r}, {str(folder)!r})"
    variables = {"WORLD_SIZE": ranks, "GLOO_SOCKET_IFNAME": "lo", "OUTFEED_SPOOL_DIR": folder / "spool"}
    with contextlib.ExitStack() as stack:
        jobs = [
            stack.enter_context(Job(source, server.address, "", RANK=rank, LOCAL_RANK=rank, **variables))
            for rank in range(ranks)
        ]
        wait_until(
            lambda: any(job.process.poll() for job in jobs) or all(job.process.poll() == 0 for job in jobs),
            "the ranks",
            900,
        )
        assert [job.process.poll() for job in jobs] == [0] * ranks, "\n".join(job.stderr[-5000:] for job in jobs)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


def check(client, table, label, setup, results):
    for result in (of_rank[label] for of_rank in results):
        assert result["watched"] == result["unwatched"], result
        assert result["watched"]["collectives"] > 0
        assert result["warnings"] == [], result["warnings"]
    if setup.fault:
        assert_fault_is_placed(client, f"{table}/{label}", setup, len(results))
    else:
        share = len(setup.watchers or results) / len(results)
        assert_numbers_are_the_whole_models(client, f"{table}/{label}", setup, share_of_rows=share)
