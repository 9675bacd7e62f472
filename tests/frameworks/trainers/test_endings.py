"""How a run ends when its process does not survive the trainer."""

import signal

import pytest

from tests.support.adapters import points
from tests.support.jobs import Job

pytestmark = pytest.mark.xdist_group("endings")  # Or each worker would run the job again.

# The imports cost far more than the trainings, so each case is a fork of one process, which exits as a script does.
JOB = """
import keras, outfeed.keras
from tests.frameworks.trainers import test_lightning as pl, test_transformers as hf

def with_transformers(run, end):
    hf.trainer_of(os.environ["FOLDER"], outfeed.transformers.RunCallback(run), hf.AtStep(3, lambda _: end())).train()

def with_lightning(run, end):
    ending = pl.LambdaCallback(on_train_batch_start=lambda trainer, *_: trainer.global_step == 2 and end())
    pl.trainer_of(outfeed.lightning.Logger(run), ending, max_epochs=9).fit(pl.Module(), pl.rows(64))

def with_keras(run, end):
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    ending = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: batch == 2 and end())
    model.fit(np.ones([8, 1]), np.ones([8, 1]), 1, verbose=0, callbacks=[outfeed.keras.RunCallback(run), ending])

ENDS = {"sigterm": lambda: signal.raise_signal(signal.SIGTERM), "crash": lambda: 1 / 0}
for case in os.environ["CASES"].split():
    if (child := os.fork()) == 0:
        trainer, end, given = case.split("-")
        os.dup2(2, 1)
        name = f"{NAME}/{case}"
        globals()[f"with_{trainer}"](outfeed.Run(name) if given == "open" else name, ENDS[end])
        break
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""

# The state and the exit status, which is what it would be without Outfeed.
CASES = {
    "transformers-sigterm-named": ("stopped", -signal.SIGTERM),
    "transformers-crash-open": ("failed", 1),
    "lightning-sigterm-named": ("stopped", 0),
    "lightning-sigterm-open": ("stopped", 0),
    "keras-sigterm-named": ("stopped", -signal.SIGTERM),
    "keras-crash-named": ("failed", 1),
}


@pytest.fixture(scope="module")
def statuses(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("endings")
    variables = {"FOLDER": folder, "OUTFEED_SPOOL_DIR": folder / "spool", "KERAS_BACKEND": "torch"}
    with Job(JOB, server.address, "endings", CASES=" ".join(CASES), OMP_NUM_THREADS=1, **variables) as job:
        return {case: int(job.line()) for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_it_is_not_finished_and_has_every_step(statuses, client, case):
    details = client.run(name := f"endings/{case}")
    assert (details.state, statuses[case]) == CASES[case]
    steps = points(client, name, "train/loss" if "keras" in case else "batch/loss")[0]
    assert steps == ([0, 1, 2] if "lightning" in case else [1, 2])  # Lightning ends the batch that it has begun.
    if "crash" in case:
        assert "ZeroDivisionError" in details.attempts[0].failure
