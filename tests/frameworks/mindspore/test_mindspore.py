"""outfeed.mindspore, training real networks against the real server."""

import re
from types import SimpleNamespace

import mindspore
import numpy as np
import pytest
from mindspore import dataset, nn
from mindspore.train import LambdaCallback

import outfeed.mindspore
from tests.support.adapters import ask_to_stop, points, run_example

X = np.random.default_rng(0).normal(size=(22, 3)).astype("float32")


def rows(x):
    return dataset.NumpySlicesDataset((x, x.sum(1, keepdims=True)), shuffle=False).batch(8)


def model_of(metric=None):
    network = nn.Dense(3, 1)
    optimizer = nn.SGD(network.trainable_params(), 0.1)
    return mindspore.Model(network, nn.MSELoss(), optimizer, {"mae": metric or mindspore.train.MAE()})


def saver(folder):
    config = mindspore.train.CheckpointConfig(save_checkpoint_steps=3, keep_checkpoint_max=1)
    return mindspore.train.ModelCheckpoint("net", str(folder), config)


class TwoLosses(nn.Cell):
    """A training step that returns a wide and a deep loss."""

    def __init__(self):
        super().__init__()
        self.step = model_of().train_network

    def construct(self, x, y):
        loss = self.step(x, y)
        return loss, loss + 1


def test_fit_and_eval_log_true_steps_epochs_and_counts(client, run_name):
    model, callback, losses = model_of(), outfeed.mindspore.RunCallback(run_name), []
    keeping = LambdaCallback(
        on_train_step_end=lambda context: losses.append(float(context.original_args().net_outputs))
    )
    model.fit(2, rows(X), rows(X[:10]), callbacks=[callback, keeping])
    evaluated = model.eval(rows(X[:5]), callbacks=[callback])
    assert points(client, run_name, "train/loss") == ([1, 2, 3, 4, 5, 6], [1, 1, 1, 2, 2, 2], [8, 8, 6] * 2)
    assert client.history(run_name, "train/loss").values.tolist() == losses
    assert points(client, run_name, "eval/mae") == ([3, 6, 6], [1, 2, -1], [10, 10, 5])
    assert client.history(run_name, "eval/mae").values[-1] == evaluated["mae"]
    details = client.run(run_name)
    assert (details.state, len(details.attempts)) == ("finished", 1)
    assert (details.config["optimizer"], details.config["epochs"]) == ("SGD", 2)


def test_a_resumed_training_goes_on_counting(client, run_name):
    model_of().train(3, rows(X), [outfeed.mindspore.RunCallback(run_name)])
    model_of().train(2, rows(X), [outfeed.mindspore.RunCallback(run_name)], initial_epoch=1)
    first, second = (attempt.id for attempt in client.attempts(run_name))
    history = client.history(run_name, "train/loss")
    assert (history.steps.tolist(), history.attempts.tolist()) == ([1, 2, 3, 4, 5, 6], [first] * 3 + [second] * 3)


def test_a_stop_ends_the_training(client, run_name):
    callback = outfeed.mindspore.RunCallback(run_name)
    ask = LambdaCallback(
        on_train_step_begin=lambda c: c.original_args().cur_step_num == 2 and ask_to_stop(callback.run)
    )
    model_of().train(5, rows(X), [ask, callback])
    assert (points(client, run_name, "train/loss")[0], client.run(run_name).state) == ([1, 2], "stopped")


@pytest.mark.parametrize(
    "make", [outfeed.mindspore.RunCallback, lambda _: outfeed.mindspore.LossCallback(names="loss")]
)
@pytest.mark.parametrize(("hook", "step"), [("on_train_step_begin", 4), ("on_train_step_end", 6)])
def test_a_nan_never_costs_the_good_checkpoint(client, run_name, tmp_path, make, hook, step):
    def poison(context):
        if context.original_args().cur_step_num == step:
            model.predict_network.bias.set_data(mindspore.Tensor([np.nan], mindspore.float32))

    model = model_of()
    model.fit(3, rows(X), rows(X[:8]), callbacks=[LambdaCallback(**{hook: poison}), make(run_name), saver(tmp_path)])
    [path] = tmp_path.glob("*.ckpt")
    assert path.name == "net-1_3.ckpt" and np.isfinite(mindspore.load_checkpoint(str(path))["bias"].asnumpy()).all()


def test_a_stop_by_hand_saves_beside_the_last_checkpoint(client, run_name, tmp_path):
    callback = outfeed.mindspore.RunCallback(run_name)
    ask = LambdaCallback(
        on_train_step_begin=lambda c: c.original_args().cur_step_num == 5 and ask_to_stop(callback.run)
    )
    model_of().train(3, rows(X), [ask, callback, saver(tmp_path)])
    assert sorted(path.name for path in tmp_path.glob("*.ckpt")) == ["net-1_3.ckpt", "net-2_2.ckpt"]


def test_an_exception_fails_the_run(client, run_name):
    with pytest.raises(ZeroDivisionError):
        failing = LambdaCallback(on_train_epoch_end=lambda _: 1 / 0)
        model_of().train(1, rows(X), [outfeed.mindspore.RunCallback(run_name), failing])
    assert client.run(run_name).state == "failed"


def test_the_loss_callback_writes_its_file_and_the_run(client, run_name, tmp_path):
    config = SimpleNamespace(loss_file_name=str(tmp_path / "loss.log"))
    with outfeed.Run(run_name) as run:
        mindspore.Model(TwoLosses()).train(2, rows(X), [outfeed.mindspore.LossCallback(config, 2, run=run)])
    wide, deep = (client.history(run_name, name).values.astype("float32") for name in ("wide_loss", "deep_loss"))
    assert (tmp_path / "loss.log").read_text().splitlines() == [
        f"epoch: {epoch}, step: {step}, wide_loss: {wide[index]!s}, deep_loss: {deep[index]!s}"
        for epoch, step, index in ((1, 2, 1), (2, 1, 3), (2, 3, 5))
    ]
    assert deep == pytest.approx(wide + 1)
    assert points(client, run_name, "wide_loss")[2] == [8, 8, 6] * 2


def test_a_nan_loss_ends_the_training_at_that_step(capsys):
    x = X.copy()
    x[9] = np.nan
    mindspore.Model(TwoLosses()).train(2, rows(x), [outfeed.mindspore.LossCallback()])
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:] == [
        "epoch: 1, step: 2, wide_loss: nan, deep_loss: nan",
        "epoch: 1, step: 2: wide_loss is nan and deep_loss is nan, so the training ends here",
    ]


def test_the_eval_callback_evaluates_after_each_epoch(client, run_name, tmp_path):
    metric, config = mindspore.train.MAE(), SimpleNamespace(eval_file_name=str(tmp_path / "eval.log"))
    model = model_of(metric)
    with outfeed.Run(run_name) as run:
        model.train(2, rows(X), [outfeed.mindspore.EvalCallback(model, rows(X[:10]), metric, config, run=run)])
    line = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d==== EvalCallBack model.eval\(\): dict_values\(\[(.*)\]\); eval_time: \d+s"
    written = [float(re.fullmatch(line, text)[1]) for text in (tmp_path / "eval.log").read_text().splitlines()]
    history = client.history(run_name, "eval/mae")
    assert (history.steps.tolist(), history.values.tolist()) == ([3, 6], pytest.approx(written))
    assert written[1] == pytest.approx(model.eval(rows(X[:10]))["mae"]) and written[1] < written[0]


def test_counts_are_checked():
    with pytest.raises(ValueError, match="per_print_times is -1"):
        outfeed.mindspore.LossCallback(per_print_times=-1)
    with pytest.raises(ValueError, match=r"print_per_step is 0\.5"):
        outfeed.mindspore.EvalCallback(None, None, None, None, 0.5)


def test_the_example(server, client, tmp_path):
    run_example(server, "frameworks.with_mindspore", tmp_path)
    assert client.average("examples/mindspore", last=1)["eval/accuracy"] > 0.8
