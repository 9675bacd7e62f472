"""outfeed.keras on each backend that is installed. A backend is chosen once, so each trains in its own process."""

import contextlib
import importlib.util
import json
import socket

import numpy as np
import pytest

from tests.support.adapters import announcements, points, run_example
from tests.support.jobs import Job

BACKENDS = [name for name in ("tensorflow", "jax", "torch") if importlib.util.find_spec(name)]

# 22 rows in batches of 8, 8 and 6.
SETUP = """
import json, keras, outfeed.keras
from tests.support.adapters import ask_to_stop

x = np.random.default_rng(0).normal(size=(22, 3)).astype("float32")
y = x.sum(1, keepdims=True)

def make(rate):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1, name="dense")])
    model.compile(keras.optimizers.SGD(rate), "mse", metrics=["mae", keras.metrics.RootMeanSquaredError("rmse")])
    return model

def fit(model, *callbacks, **options):
    return model.fit(x, y, 8, shuffle=False, verbose=0, callbacks=list(callbacks), **options).history
"""

TRAIN = """
model, callback = make(0.1), outfeed.keras.RunCallback(NAME, config={"epochs": "mine"})
kernel, bias = (weight.astype("float64") for weight in model.get_weights())
history = fit(model, callback, epochs=2, validation_data=(x[:10], y[:10]))
history["evaluated"] = model.evaluate(x[:5], y[:5], verbose=0, callbacks=[callback])[0]
history["by numpy"] = []
for rows in [slice(0, 8), slice(8, 16), slice(16, 22)] * 2:
    error = x[rows] @ kernel + bias - y[rows]
    history["by numpy"].append([np.square(error).mean(), np.abs(error).mean()])
    kernel, bias = kernel - 0.2 * x[rows].T @ error / len(error), bias - 0.2 * error.mean()
print(json.dumps(history))

model = make(0.1)
saving = keras.callbacks.ModelCheckpoint(os.environ["FOLDER"] + "/{epoch}.keras")
fit(model, outfeed.keras.RunCallback(f"{NAME}-resumed"), saving, epochs=3)
model = keras.saving.load_model(os.environ["FOLDER"] + "/1.keras")
fit(model, outfeed.keras.RunCallback(f"{NAME}-resumed"), epochs=2, initial_epoch=1)

with outfeed.Run(f"{NAME}-stopped") as run:
    queue = outfeed.OutfeedQueue()
    queue.enqueue({"kernel": model.weights[0]})
    asking = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: batch == 1 and ask_to_stop(run))
    fit(make(0.1), asking, outfeed.keras.RunCallback(run), outfeed.keras.OutfeedCallback(queue, run=run), epochs=5)
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_fit_evaluate_resume_and_stop(server, client, run_name, backend, tmp_path):
    with Job(SETUP + TRAIN, server.address, run_name, KERAS_BACKEND=backend, FOLDER=tmp_path) as job:
        expected = json.loads(job.line())
        job.wait()
        assert "outfeed:" not in job.stderr
    assert points(client, run_name, "train/loss") == ([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], [8, 8, 6] * 2)
    batches = [client.history(run_name, name).values for name in ("train/loss", "train/mae")]
    assert np.transpose(batches) == pytest.approx(np.array(expected["by numpy"]), rel=1e-4)
    assert client.average(run_name, epoch=1)["train/loss"] == pytest.approx(expected["loss"][1], rel=1e-5)
    assert client.history(run_name, "epoch/rmse").values.tolist() == expected["rmse"]
    assert "train/rmse" not in client.average(run_name)
    assert points(client, run_name, "eval/loss") == ([3, 6, 6], [0, 1, -1], [10, 10, 5])
    assert client.history(run_name, "eval/loss").values == pytest.approx([*expected["val_loss"], expected["evaluated"]])
    details = client.run(run_name)
    assert (details.state, len(details.attempts), details.config["epochs"]) == ("finished", 1, "mine")
    assert (details.config["backend"], details.config["optimizer"]["learning_rate"]) == (backend, pytest.approx(0.1))

    assert points(client, f"{run_name}-resumed", "train/loss")[0] == [1, 2, 3, 4, 5, 6]
    assert points(client, f"{run_name}-stopped", "train/loss")[0] == [1, 2]
    assert client.run(f"{run_name}-stopped").state == "stopped"
    assert client.tensor_stats(f"{run_name}-stopped", epoch=0)["kernel"].count == 3


FURTHER = """
import contextlib, glob
FOLDER, found = os.environ["FOLDER"], {}
Run, Lambda = outfeed.keras.RunCallback, keras.callbacks.LambdaCallback

# A total that is huge from the first batch on stands for the end of a long epoch.
steep = np.concatenate([y[:8] + 1e4, y[8:]])
stream = lambda: ((x[n : n + 8], steep[n : n + 8]) for n in (0, 8, 16))
for name, callbacks in (("alone", []), ("logged", [Run(f"{NAME}-late")])):
    model, seen = make(0.0), []
    seeing = Lambda(on_train_batch_end=lambda batch, logs: seen.append(dict(logs)))
    history = model.fit(stream(), shuffle=False, verbose=0, callbacks=[seeing, *callbacks]).history
    found[name] = [row[key] for row in [*seen, {k: v[0] for k, v in history.items()}] for key in sorted(row)]
kernel, bias = (weight.astype("float64") for weight in model.get_weights())
found["late"] = [np.square(rows @ kernel + bias - labels).mean() for rows, labels in stream()]

class OwnMetrics(keras.Sequential):
    def compute_metrics(self, *arguments, **keywords):
        return super().compute_metrics(*arguments, **keywords)

# One batch spoils the epoch's total. Clipping hides it from the weights, and without that they are dead.
for name, clip in (("spoilt", 1.0), ("dead", None)):
    model = OwnMetrics([keras.Input(x.shape[1:]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.0, clipvalue=clip), "mse")
    batches = ((x[:8], y[:8] + (1e30 if clip else np.nan) if n == 2 else y[:8]) for n in range(40))
    waiting = Lambda(on_train_batch_end=lambda *_, **__: callback.run.flush(60))
    model.fit(batches, shuffle=False, verbose=0, callbacks=[callback := Run(f"{NAME}-{name}"), waiting])

model = make(0.1)
fit(model, Run(f"{NAME}-again"))
fit(model, Run(f"{NAME}-again"))
model.compile(keras.optimizers.SGD(0.01), "mse")
fit(model, Run(f"{NAME}-again"))

with outfeed.Run(f"{NAME}-crash") as run, contextlib.suppress(ZeroDivisionError):
    fit(model, Run(run), Lambda(on_epoch_end=lambda *_: 1 / 0))

def poison(*_, **__):
    if int(callback.model.optimizer.iterations.numpy()) == step:
        callback.model.weights[1].assign([np.nan])

for name, hook, step in (("early", "on_train_batch_begin", 3), ("late", "on_train_batch_end", 6)):
    model, path = make(0.1), f"{FOLDER}/{name}"
    Saver = keras.callbacks.ModelCheckpoint
    savers = [Saver(f"{path}/{n}.weights.h5", save_weights_only=True, save_freq=n) for n in ("epoch", 3)]
    savers.append(keras.callbacks.BackupAndRestore(f"{path}/backup"))
    callback = Run(f"{NAME}-nan-{name}")
    fit(model, Lambda(**{hook: poison}), *savers[:2], callback, savers[2], epochs=4)
    for file in glob.glob(f"{path}/**/*.h5", recursive=True):
        model.load_weights(file)
        step_saved = int(model.optimizer.iterations.numpy())
        found.setdefault("saved", []).append([step_saved, bool(np.isfinite(model.get_weights()[1]).all())])
print(json.dumps(found))
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_late_losses_further_fits_crashes_and_checkpoints(server, client, run_name, backend, tmp_path):
    with Job(SETUP + FURTHER, server.address, run_name, KERAS_BACKEND=backend, FOLDER=tmp_path) as job:
        found = json.loads(job.line())
        job.wait()
        assert "outfeed:" not in job.stderr and len(announcements(job.stderr)) == 3
    assert client.history(f"{run_name}-late", "train/loss").values == pytest.approx(found["late"], rel=1e-5)
    assert found["logged"] == pytest.approx(found["alone"], rel=2e-7)

    assert points(client, f"{run_name}-spoilt", "train/loss")[0] == [1, 2, 3]
    assert [client.run(f"{run_name}-{name}").state for name in ("spoilt", "dead")] == ["finished", "stopped"]

    steps, epochs, _ = points(client, f"{run_name}-again", "train/loss")
    assert (steps, epochs) == (list(range(1, 10)), [0, 0, 0, 1, 1, 1, 2, 2, 2])
    assert client.run(f"{run_name}-crash").state == "failed"
    assert found["saved"] == [[3, True]] * 6
    assert [client.run(f"{run_name}-nan-{name}").state for name in ("early", "late")] == ["stopped"] * 2


JOIN = {
    "torch": """
from torch import distributed
distributed.init_process_group("gloo", "tcp://" + os.environ["MEETING"], rank=int(os.environ["PLACE"]), world_size=2)
""",
    "jax": """
import jax
address = os.environ["MEETING"]
jax.distributed.initialize(address, 2, int(os.environ["PLACE"]), coordinator_bind_address=address)
""",
}

# Each rank has a run of its own, so that only one of them hears the request.
STOP_ONE = """
callback = outfeed.keras.RunCallback(NAME + os.environ["PLACE"])
ask = lambda batch, logs: batch == 1 and callback.run.rank == 1 and ask_to_stop(callback.run)
fit(make(0.1), keras.callbacks.LambdaCallback(on_train_batch_begin=ask), callback, epochs=5)
"""


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name in JOIN])
def test_all_ranks_stop_when_one_is_asked(server, client, run_name, backend):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        variables = {"KERAS_BACKEND": backend, "MEETING": f"127.0.0.1:{free.getsockname()[1]}"}
    source = JOIN[backend] + SETUP + STOP_ONE
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(Job(source, server.address, run_name, PLACE=n, **variables)) for n in (0, 1)]
        for job in jobs:
            job.wait()
        assert [len(announcements(job.stderr)) for job in jobs] == [1, 0]
    assert [points(client, f"{run_name}{rank}", "train/loss", rank=rank)[0] for rank in (0, 1)] == [[1, 2]] * 2


def test_the_example(server, client, tmp_path):
    run_example(server, "frameworks.with_keras", tmp_path, KERAS_BACKEND=BACKENDS[0])
    assert client.average("examples/keras", last=1)["eval/accuracy"] > 0.8
