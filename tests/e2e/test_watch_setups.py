"""Wrappers, compilation, checkpointing, precision and the order of `watch`, on two and on four ranks.

Each set-up gives the same losses watched as unwatched, with as many collectives, and the numbers of an unsharded run.
"""

import pytest

from tests.support.setups import Setup, Trainer, check, launch

__all__ = ["Trainer"]
pytestmark = [pytest.mark.xdist_group("watch setups"), pytest.mark.timeout(1000)]

WRAPPERS = ("ddp", "fsdp1", "fsdp1 flat", "fsdp2", "tp")
# Each of these meets every wrapper.
VARIANTS = {
    "after": {},
    "before": {"watch_first": True, "microbatches": 2},
    "inside, checkpointed, one rank logs": {
        "watch_inner": True,
        "checkpointing": "plain",
        "loggers": (1,),
        "first_step": 1,
    },
    "before, reentrant, autocast": {"watch_first": True, "checkpointing": "reentrant", "precision": "autocast"},
}
FAULTS = {
    "a backward NaN": {"fault": "backward"},
    "a NaN in microbatch 2 of a silent rank": {"fault": "input", "microbatches": 4, "loggers": (0,), "first_step": 7},
}
TWO = {f"{wrapper}, {name}": Setup(wrapper, **more) for wrapper in WRAPPERS for name, more in VARIANTS.items()}
TWO |= {f"{wrapper}, {name}": Setup(wrapper, **more) for wrapper in WRAPPERS[:-1] for name, more in FAULTS.items()}
TWO |= {
    "ddp with bucket views, only the last rank watches": Setup("ddp views", watchers=(1,)),
    "replicate": Setup("replicate", watch_first=True),
    "fsdp1 unsharded": Setup("fsdp1 unsharded"),
    "fsdp1 flat zero2, bfloat16": Setup("fsdp1 flat zero2", precision="bfloat16", microbatches=2),
    "fsdp1, bfloat16, checkpoint wrappers": Setup("fsdp1", True, precision="bfloat16", checkpointing="wrapper"),
    "fsdp2, bfloat16, checkpoint wrappers": Setup(
        "fsdp2", True, precision="bfloat16", checkpointing="wrapper", microbatches=2
    ),
    "tp dtensors": Setup("tp dtensors"),
    "ddp, compiled": Setup("ddp", watch_inner=True, compile="aot_eager"),
    "fsdp1, compiled": Setup("fsdp1", compile="eager"),
    "fsdp2, compiled": Setup("fsdp2", True, compile="eager"),
    "fsdp2, compiled blocks, checkpointed": Setup(
        "fsdp2", True, compile="aot_eager", compile_blocks=True, checkpointing="wrapper"
    ),
    "tp dtensors, compiled": Setup("tp dtensors", True, compile="aot_eager"),
    "fsdp2, rank 0 logs, and the group goes first": Setup("fsdp2", loggers=(0,), first_step=1),
}
PARTLY_WATCHED, UNWRAPPED = "fsdp2, one rank watches", "no wrapper"
TWO_AND_BLIND = {PARTLY_WATCHED: Setup("fsdp2", watchers=(0,)), UNWRAPPED: Setup(), "sequence": Setup("sequence")} | TWO
FOUR = {
    "fsdp1 hybrid": Setup("fsdp1 hybrid", watch_first=True),
    "fsdp2 hybrid": Setup("fsdp2 hybrid", loggers=(0,), first_step=1),
    "fsdp2 hybrid, a backward NaN": Setup("fsdp2 hybrid", fault="backward"),
    "fsdp2 over tp": Setup("fsdp2 tp", watch_first=True),
    "ddp, two ranks watch": Setup("ddp", watchers=(1, 3)),
}


@pytest.fixture(scope="module")
def two(server, tmp_path_factory):
    return launch("tests.e2e.test_watch_setups:TWO_AND_BLIND", 2, server, tmp_path_factory.mktemp("two"))


@pytest.fixture(scope="module")
def four(server, tmp_path_factory):
    return launch("tests.e2e.test_watch_setups:FOUR", 4, server, tmp_path_factory.mktemp("four"))


@pytest.mark.parametrize("label", TWO)
def test_two_ranks(client, two, label):
    check(client, "TWO_AND_BLIND", label, TWO[label], two)


@pytest.mark.parametrize("label", FOUR)
def test_four_ranks(client, four, label):
    check(client, "FOUR", label, FOUR[label], four)


def test_a_shards_norm_is_never_shown_as_the_models(client, two):
    [warning] = two[0][PARTLY_WATCHED]["warnings"]
    assert "not all its ranks call `watch`" in warning
    assert list(client.average(f"TWO_AND_BLIND/{PARTLY_WATCHED}")) == ["loss"]


def test_a_gradient_that_is_a_partial_sum_is_said_to_be_unseen(client, two):
    for results in two:
        assert results["sequence"]["watched"] == results["sequence"]["unwatched"]
        assert ["blocks.0.norm.weight/grad" in text for text in results["sequence"]["warnings"]] == [True]
    assert not [name for name in client.average("TWO_AND_BLIND/sequence") if "grad_norm" in name]
    assert "blocks.0.norm.weight/grad" not in client.tensor_stats("TWO_AND_BLIND/sequence")


def test_it_says_so_when_it_cannot_tell_what_the_ranks_share(client, two):
    for rank, results in enumerate(two):
        [warning] = results[UNWRAPPED]["warnings"]
        assert f"apart, under 'rank{rank}/'" in warning
    assert not [name for name in client.average(f"TWO_AND_BLIND/{UNWRAPPED}") if "unclipped" in name]
