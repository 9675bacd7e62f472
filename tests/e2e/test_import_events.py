"""Event files: those that PyTorch writes, judged by TensorBoard's own reader, and those that Outfeed writes."""

import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray
from torch.utils.tensorboard import SummaryWriter

import outfeed
from tests.support.harness import cli, wait_until
from tests.support.importing import (
    check_against_tensorboard,
    float32,
    import_log,
    imported,
    importing,
    points,
    read_by_tensorboard,
    skipped,
    stored,
)


def write(folder, number, values, **options):
    """Adds a file that sorts as the `number`th of the folder, with {tag: [(step, value)]}."""
    with SummaryWriter(folder / "new", **options) as writer:
        for tag, pairs in values.items():
            for step, value in pairs:
                writer.add_scalar(tag, value, step)
    path = folder / f"events.out.tfevents.{1769860800 + number}.host"
    next((folder / "new").iterdir()).rename(path)
    (folder / "new").rmdir()
    return path


def test_pytorchs_files_give_what_tensorboard_reads(server, run_name, tmp_path):
    torch.manual_seed(0)
    weights = torch.randn(5000)
    with SummaryWriter(tmp_path / "logs") as writer:
        for step, value in enumerate([0.1, float("nan"), float("inf"), -float("inf"), -0.0, 1e-42]):
            writer.add_scalar("train/loss é", value, step)
            writer.add_scalar("new style", value, step, new_style=True)
            writer.add_scalar("double", 0.1, 2**62 + step, new_style=True, double_precision=True)
            writer.add_scalars("both", {"a": step, "b": -step}, step)
        writer.add_histogram("weights", weights, 1)
        writer.add_histogram("weights", weights.relu() * 1000, 2, bins="auto")
        writer.add_histogram("zeros", torch.zeros(10), 2)
        writer.add_text("notes", "hello")
    account = import_log(server, tmp_path / "logs", run_name)
    assert check_against_tensorboard(server, run_name, tmp_path / "logs") == (5, 2)
    assert (account["points_added"], account["tensors_added"]) == (30, 3)
    assert skipped(account) == {'values of the kind "text"': 1}
    with outfeed.Client(server.address) as client:
        stats = client.tensor_stats(run_name, step=1)["weights"]
    assert (stats.mean, stats.std) == pytest.approx((weights.double().numpy().mean(), weights.double().numpy().std()))
    assert [stats.quantile(q) for q in (0.1, 0.9)] == pytest.approx(np.quantile(weights, [0.1, 0.9]), rel=0.04)

    again = import_log(server, shutil.copytree(tmp_path / "logs", tmp_path / "copy"), run_name)
    assert [again[key] for key in ("points_added", "tensors_added", "points_held", "tensors_held")] == [0, 0, 30, 3]


def test_hyperparameters_become_the_config_and_yield_to_a_jobs(server, run_name, tmp_path):
    hparams = {"lr": 1e-05, "steps": 100_000, "net": 'é"\n', "amp": True}
    with SummaryWriter(tmp_path / "logs") as writer:
        writer.add_hparams(hparams, {"best": 0.5}, run_name="first")
        account = import_log(server, tmp_path / "logs" / "first", run_name)
        writer.add_hparams({"lr": 0.5}, {"best": 0.25}, run_name="second")
    assert account["config"] and skipped(account) == {}
    import_log(server, tmp_path / "logs", run_name + "-sweep")
    with outfeed.Run(run_name + "-own", server=server.address, config={"lr": 3}) as run:
        run.log({"loss": 1.0}, step=1)
    import_log(server, tmp_path / "logs" / "first", run_name + "-own")
    with outfeed.Client(server.address) as client:
        assert client.run(run_name).config == hparams and type(client.run(run_name).config["steps"]) is int
        assert client.run(run_name + "-sweep").config == {"first": hparams, "second": {"lr": 0.5}}
        assert client.run(run_name + "-own").config == hparams | {"lr": 3}


def test_a_restart_supersedes_the_steps_that_it_redoes_in_its_own_folder(server, run_name, tmp_path):
    old = [(step, 1) for step in range(5)]
    write(tmp_path / "train", 1, {"loss": old, "lr": old})
    write(tmp_path / "train", 2, {"loss": [(4, 2), (5, 2)]})
    write(tmp_path / "train", 3, {"loss": [(2, 3), (3, 3), (3, 4)]})
    write(tmp_path / "val", 0, {"loss": old})
    (tmp_path / "latest").symlink_to(tmp_path / "val")
    (tmp_path / "val" / "up").symlink_to(tmp_path)
    assert skipped(import_log(server, tmp_path / "train", run_name)) == {"values that a restart supersedes": 5}
    assert imported(server, tmp_path) == {
        "train/loss": [(0, 1), (1, 1), (2, 3), (3, 3), (3, 4)],
        "train/lr": old,
        "val/loss": old,
    }


def test_importing_again_after_a_restart_gives_what_a_fresh_import_gives(server, run_name, tmp_path):
    write(tmp_path, 1, {"loss": [(1, 1), (2, 1), (3, 1)], "eval": [(3, 1)]})
    import_log(server, tmp_path, run_name)
    write(tmp_path, 2, {"loss": [(2, 2)]}, purge_step=2)
    account = import_log(server, tmp_path, run_name)
    assert (account["points_superseded"], account["notes"]) == (3, [])
    assert points(server, run_name) == imported(server, tmp_path) == {"loss": [(1, 1), (2, 2)]}


def test_following_supersedes_as_a_restarts_file_grows(server, run_name, tmp_path):
    def expect(expected):
        wait_until(lambda: stored(server, run_name) and points(server, run_name) == expected, expected)

    old = [(1, 1), (2, 1), (3, 1)]
    write(tmp_path, 1, {"loss": old, "eval": old}).rename(tmp_path / "events.out.tfevents.1000000000.host")
    with importing(server, tmp_path, run_name, "--follow"), SummaryWriter(tmp_path) as writer:
        expect({"loss": old, "eval": old})
        for name in ("loss", "eval"):
            writer.add_scalar(name, 2, 2)
            writer.flush()
            expect({"loss": [(1, 1), (2, 2)], "eval": old if name == "loss" else [(1, 1), (2, 2)]})


def test_purge_step_supersedes_every_series_as_in_tensorboard(server, tmp_path):
    old = [(step, 1) for step in range(5)]
    write(tmp_path, 1, {"loss": old, "lr": old})
    write(tmp_path, 2, {"loss": [(3, 2)]}, purge_step=2)
    reader = EventAccumulator(str(tmp_path)).Reload()
    expected = {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in ("loss", "lr")}
    assert imported(server, tmp_path) == expected == {"loss": [(0, 1), (1, 1), (3, 2)], "lr": [(0, 1), (1, 1)]}


def test_a_cut_off_end_is_normal_and_other_damage_is_not(server, run_name, tmp_path):
    path = write(tmp_path, 1, {"a": [(step, step) for step in range(1, 4)]})
    whole = path.read_bytes()
    size = 16 + len(
        Event(wall_time=1, step=3, summary={"value": [{"tag": "a", "simple_value": 3}]}).SerializeToString()
    )
    last = len(whole) - size
    assert len(imported(server, path)["a"]) == 3

    for ending in (whole[:-5], whole[:last] + bytes(100)):
        path.write_bytes(ending)
        assert skipped(import_log(server, path, run_name)) == {"last records that are cut off": 1}
    assert points(server, run_name) == {"a": [(1, 1), (2, 2)]}

    for flipped, kept in ((last - 10, [1, 3]), (last - size + 1, [1])):
        path.write_bytes(whole[:flipped] + bytes([whole[flipped] ^ 1]) + whole[flipped + 1 :])
        error = cli(server, "import", path, "--run", run_name, status=1).stderr
        assert f"{path}, byte {last - size}" in error and "Nothing was imported" in error
        assert [step for step, _ in imported(server, path, "--skip-damaged")["a"]] == kept


def test_following_a_folder_finds_new_events_and_files(server, run_name, tmp_path):
    with importing(server, tmp_path, run_name, "--follow") as process, SummaryWriter(tmp_path / "train") as writer:
        for step in (1, 2):
            writer.add_scalar("a", step, step)
            writer.flush()
            wait_until(lambda step=step: stored(server, run_name) == step, "the event")
        with SummaryWriter(tmp_path / "val") as other:
            other.add_scalar("a", 3, 2)
        wait_until(lambda: stored(server, run_name) == 3, "the new file")
        process.terminate()
        assert process.wait(60) == 0
    assert points(server, run_name) == {"train/a": [(1, 1), (2, 2)], "val/a": [(2, 3)]}


def test_tensorboard_reads_the_export(server, run_name, tmp_path):
    values = [0.1, float("inf"), -1e300, *np.linspace(0, 1, 14_000).tolist()]
    tensor = np.concatenate([np.random.default_rng(0).normal(size=1000), np.zeros(100), [np.nan]])
    for rank in (0, 1):
        with outfeed.Run(run_name, server=server.address, rank=rank, world_size=2) as run:
            for step, value in enumerate(values[: 3 if rank else None]):
                run.log({"loss": value}, step=step)
            run.log_tensor("w", tensor, step=2**60)
    for _ in range(2):
        cli(server, "export", run_name, "--format", "tfevents", "--output", tmp_path / "out", "--series", "*")
    assert len([path for path in (tmp_path / "out").rglob("*") if path.is_file()]) == 2

    scalars, histograms = read_by_tensorboard(tmp_path / "out")
    rounded = [float32(0.1), float("inf"), -float("inf"), *map(float32, values[3:])]
    for name, count in (("loss", len(values)), ("rank1/loss", 3)):
        assert [(e.step, make_ndarray(e.tensor_proto).item()) for e in scalars[name]] == list(
            enumerate(rounded[:count])
        )
    [event] = histograms["w"]
    low, high, counts = make_ndarray(event.tensor_proto).T
    assert (event.step, counts.sum(), low[0], high[-1]) == (
        2**60,
        1100,
        *map(float32, (np.nanmin(tensor), np.nanmax(tensor))),
    )
    assert counts[high <= -1].sum() == (tensor <= -1).sum() and counts[(low == 0) & (high == 0)].sum() == 100

    import_log(server, tmp_path / "out", run_name + "-back")
    check_against_tensorboard(server, run_name + "-back", tmp_path / "out")
