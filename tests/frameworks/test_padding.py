"""PartialBatchPaddingHandler on tensors of TensorFlow and JAX."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf

import outfeed
from tests.support.harness import ROOT

CASES = json.loads((ROOT / "client" / "python" / "tests" / "data" / "training-loop.json").read_text())["padding"]


@pytest.mark.parametrize("tensor", [tf.constant, jnp.asarray])
def test_padding_answers_as_the_original(tensor):
    for case in CASES:
        handler = outfeed.PartialBatchPaddingHandler([(None, 2)], padded_batch_size=case["padded_batch_size"])
        for batch in case["batches"]:
            ids, weight = tensor(batch["features"]["ids"]), tensor(batch["features"]["extra"]["weight"])
            features = {"ids": ids, "extra": {"weight": weight}}
            assert handler.get_real_batch_size(features) == batch["real_size"]
            handler.padding_mask = handler.update_mask(handler.padding_mask, features)
            padded = handler.pad_batch(features)
            assert (type(padded["ids"]), padded["ids"].dtype) == (type(ids), ids.dtype)
            assert tf.nest.map_structure(lambda x: np.asarray(x).tolist(), padded) == batch["padded"]
        assert handler.padding_mask.tolist() == case["mask"]
        kept = handler.apply_mask(tensor(case["predictions"]))
        assert (type(kept), np.asarray(kept).tolist()) == (type(ids), case["unmasked"])


def test_padding_inside_a_dataset_gives_a_static_batch_size():
    handler = outfeed.PartialBatchPaddingHandler(padded_batch_size=4)
    batches = tf.data.Dataset.from_tensor_slices(([1.0, 2, 3, 4, 5], list("abcde"))).batch(4)
    padded = batches.map(lambda *batch: (handler.pad_batch(*batch), handler.update_mask(handler.padding_mask, batch)))
    assert padded.element_spec[0][0].shape == [4]
    (numbers, texts), mask = list(padded.as_numpy_iterator())[-1]
    assert (numbers.tolist(), texts.tolist(), mask.tolist()) == ([5, 0, 0, 0], [b"e", b"", b"", b""], [1, 0, 0, 0])
