"""outfeed.torch.watch under DeepSpeed on two ranks, against an unwatched and an unsharded training."""

import pytest
import torch
from torch import distributed

from tests.support.setups import CLIP, RATE, ROWS, Setup, check, launch, loss_of

pytestmark = [pytest.mark.xdist_group("watch deepspeed"), pytest.mark.timeout(1000)]

STAGES = ("zero 0", "zero 1", "zero 2", "zero 3")
VARIANTS = {
    "after": {},
    "before, accumulating": {"watch_first": True, "microbatches": 2},
    "inside, bfloat16, one rank logs": {"watch_inner": True, "precision": "bfloat16", "loggers": (0,), "first_step": 1},
    "a backward NaN": {"fault": "backward", "microbatches": 4},
}
DEEPSPEED = {f"{stage}, {name}": Setup(stage, **more) for stage in STAGES for name, more in VARIANTS.items()}
DEEPSPEED |= {
    "zero 1, bfloat16, float32 sums": Setup("float32-sums zero 1", precision="bfloat16", microbatches=2),
    "zero 2, float16, checkpointed": Setup("zero 2", precision="float16", checkpointing="reentrant"),
    "zero 3, float16, checkpointed": Setup("zero 3", precision="float16", checkpointing="reentrant"),
    "zero 2, compiled": Setup("zero 2", watch_first=True, compile="eager"),
}
OVERFLOWS = {f"{stage}, overflow": Setup(stage, precision="float16", fault="backward") for stage in STAGES[::3]}
ALL = DEEPSPEED | OVERFLOWS


class Trainer:
    def __init__(self, model, setup):
        import deepspeed

        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # Or it would take a minute to compile.
        # It asks for instructions that PyTorch can do without.
        deepspeed.accelerator.get_accelerator().is_fp16_supported = lambda: True
        self.rank, self.replicas = distributed.get_rank(), distributed.get_world_size()
        config = {
            "train_micro_batch_size_per_gpu": ROWS // self.replicas,
            "gradient_accumulation_steps": setup.microbatches,
            "gradient_clipping": CLIP,
            "zero_allow_untested_optimizer": True,
            "zero_optimization": {
                "stage": int(setup.wrapper[-1]),
                "reduce_bucket_size": 100,
                "sub_group_size": 100,
                "stage3_param_persistence_threshold": 8,
            },
            "bf16": {"enabled": setup.precision == "bfloat16"},
            "fp16": {"enabled": setup.precision == "float16", "initial_scale_power": 4},
        }
        if "float32-sums" in setup.wrapper:
            config["data_types"] = {"grad_accum_dtype": "fp32"}
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = torch.optim.SGD([{"params": [w for w in trained if w.ndim == ndim]} for ndim in (1, 2)], RATE)
        self.model, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
        self.dtype = getattr(torch, setup.precision)
        if setup.compile:
            self.model.compile(backend=setup.compile)

    def backward(self, batch, is_last):
        self.model.backward(loss := loss_of(self.model(batch.to(self.dtype))))
        if not is_last:
            self.model.step()
        return loss

    def update(self):
        self.model.step()


@pytest.fixture(scope="module")
def results(server, tmp_path_factory):
    table = "tests.frameworks.trainers.test_watch_deepspeed:ALL"
    return launch(table, 2, server, tmp_path_factory.mktemp("deepspeed"))


@pytest.mark.parametrize("label", DEEPSPEED)
def test_deepspeed(client, results, label):
    check(client, "ALL", label, DEEPSPEED[label], results)


@pytest.mark.parametrize("label", OVERFLOWS)
def test_an_overflow_that_the_engine_skips_is_no_fault(client, results, label):
    assert (client.why(f"ALL/{label}"), client.alerts(f"ALL/{label}")) == (None, [])
    assert client.history(f"ALL/{label}", "watch/grad_norm").steps.tolist() == [0, 2, 4]
