"""TensorFlow, Keras and JAX values, through the real server."""

import jax
import jax.numpy as jnp
import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import outfeed
from tests.support.jobs import warnings_of

VALUES = np.array([[0, 1, 2], [3, 4, 6]])
DTYPES = ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int8", "uint32", "bool"]


@pytest.mark.parametrize("convert", [tf.constant, jnp.asarray])
def test_tensors_and_scalars_keep_their_dtype_and_value(server, run_name, convert, caplog):
    arrays = {name: VALUES.astype(getattr(ml_dtypes, name, name)) for name in DTYPES}
    with outfeed.Run(run_name, server.address) as run:
        for name, array in arrays.items():
            run.log_tensor(name, convert(array), convert(3), mask=convert([False, True]))
            run.log({"scalar": {name: convert(array[1, 2])}}, convert(3), count=convert(2))
    client = outfeed.Client(server.address)
    stats = client.tensor_stats(run_name, step=3)
    for name, array in arrays.items():
        real = array[1].astype(np.float64)
        assert (stats[name].dtype, stats[name].shape, stats[name].count) == (name, (2, 3), 3)
        assert (stats[name].mean, stats[name].max) == (pytest.approx(real.mean()), real.max())
        history = client.history(run_name, f"scalar/{name}")
        assert (history.steps.tolist(), history.values.tolist(), history.counts.tolist()) == ([3], [real[2]], [2])
    assert warnings_of(caplog) == []


def test_variables_and_donated_arrays_are_snapshots(server, run_name, caplog):
    variable, weight, array = tf.Variable(tf.ones(100_000)), keras.Variable(np.ones(4)), jnp.ones(100_000)
    scalar = tf.Variable(1.0)
    with outfeed.Run(run_name, server.address) as run:
        for name, value in (("tf", variable), ("keras", weight), ("jax", array)):
            run.log_tensor(name, value, 0)
        run.log({"scalar": scalar}, 0)
        variable.assign_add(variable)
        weight.assign(np.zeros(4))
        scalar.assign(5.0)
        jax.jit(lambda x: x * 2, donate_argnums=0)(array).block_until_ready()
    client = outfeed.Client(server.address)
    assert array.is_deleted()
    assert {name: stats.mean for name, stats in client.tensor_stats(run_name).items()} == {
        "tf": 1,
        "keras": 1,
        "jax": 1,
    }
    assert client.average(run_name) == {"scalar": 1}
    assert warnings_of(caplog) == []


def test_sparse_gradients_count_as_dense(server, run_name):
    table = tf.Variable(tf.ones((4, 2)))
    with tf.GradientTape() as tape:
        total = tf.reduce_sum(tf.gather(table, [1]))
    with outfeed.Run(run_name, server.address) as run:
        run.log_tensor("slices", tape.gradient(total, table))
        run.log_tensor("sparse", tf.sparse.from_dense([[0.0, 1.0], [0.0, 0.0]]))
    stats = outfeed.Client(server.address).tensor_stats(run_name)
    assert [(found.shape, found.mean) for found in stats.values()] == [((4, 2), 0.25), ((2, 2), 0.25)]


@pytest.mark.parametrize(("compiled", "way_out"), [(jax.jit, "outside jax.jit"), (tf.function, "outside tf.function")])
def test_a_value_that_is_being_traced_gets_a_warning(server, run_name, compiled, way_out, caplog):
    def step(x):
        run.log({"traced": x[0], "plain": 1.0}, 0)
        run.log_tensor("tensor", x, 0)
        return x + 1

    with outfeed.Run(run_name, server.address) as run:
        assert float(compiled(step)(np.ones(2, np.float32))[0]) == 2
    assert outfeed.Client(server.address).average(run_name) == {"plain": 1}
    assert [way_out in warning for warning in warnings_of(caplog)] == [True, True]
