"""Importing what Keras and TensorFlow really write."""

import numpy as np
import pytest

from tests.support.importing import check_against_tensorboard, import_log, imported, points, skipped

tf = pytest.importorskip("tensorflow")


def test_the_files_of_keras_callbacks(server, run_name, tmp_path):
    import keras

    x = np.random.default_rng(0).normal(size=(32, 3)).astype("float32")
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(20), keras.layers.Dense(1)])
    model.compile("sgd", "mse", metrics=["mae"])
    callbacks = [
        keras.callbacks.TensorBoard(str(tmp_path / "logs"), histogram_freq=1),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
    ]
    data = x, x.sum(1)
    history = model.fit(
        *data, epochs=4, validation_data=data, validation_freq=2, callbacks=callbacks, verbose=0
    ).history

    import_log(server, tmp_path / "logs", run_name)
    scalars, histograms = check_against_tensorboard(server, run_name, tmp_path / "logs")
    assert scalars >= 4 and histograms >= 2
    assert {"train/epoch_loss", "validation/epoch_loss"} <= points(server, run_name).keys()
    assert imported(server, tmp_path / "log.csv") == {
        name: list(zip([1, 3] if name.startswith("val_") else range(4), values, strict=True))
        for name, values in history.items()
    }


def test_the_summaries_of_tensorflow_2_and_1(server, run_name, tmp_path):
    with tf.summary.create_file_writer(str(tmp_path / "v2")).as_default():
        for step, value in enumerate([0.1, float("nan"), -float("inf")]):
            tf.summary.scalar("loss", value, step)
        tf.summary.histogram("constant", tf.fill([7], 2.5), 0)
        tf.summary.histogram("normal", tf.random.stateless_normal([999], [1, 2]), 0)
        tf.summary.image("picture", tf.zeros([1, 2, 2, 1]), 0)
        tf.summary.flush()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.summary.scalar("loss", 0.1)
        tf.compat.v1.summary.histogram("weights", tf.range(-50.0, 100.0))
        with tf.compat.v1.summary.FileWriter(str(tmp_path / "v1"), session.graph) as writer:
            writer.add_summary(session.run(tf.compat.v1.summary.merge_all()), 5)
    assert skipped(import_log(server, tmp_path, run_name)) == {'values of the kind "images"': 1}
    assert check_against_tensorboard(server, run_name, tmp_path) == (2, 3)
