"""`PartialBatchPaddingHandler`: pads the last batch to a fixed size, and keeps the padding out of results."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outfeed._base.arrays import to_array
from outfeed._base.frameworks import is_a, is_tensorflow
from outfeed._base.nested import first_tensor, map_leaves


class PartialBatchPaddingHandler:
    """For tensors of numpy, PyTorch, TensorFlow and JAX, alone or in nested dicts, tuples, lists and dataclasses.

        handler = outfeed.PartialBatchPaddingHandler(output_shape=(None, 10), padded_batch_size=32)
        for batch in batches:
            handler.padding_mask = handler.update_mask(handler.padding_mask, batch)
            outputs.append(model(handler.pad_batch(batch)))
        predictions = handler.apply_mask(np.concatenate(outputs))

    Attributes:
        output_shape: the model's, or a list with that of each of its outputs.
        padded_batch_size: the rows of a full batch.
        padding_mask: 1 for each real row so far and 0 for each padded one.
    """

    def __init__(self, output_shape: Any = None, *, padded_batch_size: int = 0) -> None:
        self.output_shape = output_shape
        self.padded_batch_size = padded_batch_size
        self.padding_mask: Any = np.zeros(0, np.float32)

    def get_real_batch_size(self, batch: Any) -> Any:
        """The first dimension of the batch's first tensor: an int, or in a TensorFlow graph perhaps a tensor."""
        tensor = first_tensor(batch)
        if tensor is None:
            raise ValueError("the batch holds no tensor, so it has no size; give arrays, not lists of numbers")
        return _rows("the batch's first tensor", tensor)

    def update_mask(self, mask: Any, batch: Any) -> Any:
        """Returns `mask` with a 1 appended for each real row and a 0 for each missing one."""
        rows = self.get_real_batch_size(batch)
        missing = self._missing("the batch", rows)
        if is_tensorflow(mask) or is_tensorflow(rows):
            tf = sys.modules["tensorflow"]
            mask = tf.convert_to_tensor(mask)
            return tf.concat([mask, tf.ones([rows], mask.dtype), tf.zeros([missing], mask.dtype)], 0)
        if is_a(mask, "torch", "Tensor"):
            return sys.modules["torch"].cat([mask, mask.new_ones(rows), mask.new_zeros(missing)])
        mask = np.asarray(mask)
        return np.concatenate([mask, np.ones(rows, mask.dtype), np.zeros(missing, mask.dtype)])

    def pad_batch(self, *elements: Any) -> Any:
        """Appends rows of zeros to every tensor. One element gives one result, and several give a tuple."""
        if len(elements) == 1:
            return map_leaves(self._pad, elements[0], "batch")
        return map_leaves(self._pad, elements, "batch")

    def apply_mask(self, predictions: Any) -> Any:
        """Drops the padded rows from one output, or from each of several. The other dimensions stay as they are."""
        mask = to_array(self.padding_mask).to_float64()
        if mask.ndim != 1:
            raise ValueError(f"padding_mask has the shape {mask.shape}; it must have one flag for each row")
        shapes = self.output_shape
        outputs = sum(hasattr(shape, "__len__") for shape in shapes) if isinstance(shapes, tuple | list) else 0
        if outputs > 1 and not isinstance(predictions, Mapping):
            if hasattr(predictions, "shape") or len(predictions) != outputs:
                raise ValueError(f"output_shape lists {outputs} outputs, so give a list of {outputs} predictions")
            kept = [_keep_rows(f"predictions.{index}", output, mask) for index, output in enumerate(predictions)]
            return tuple(kept) if isinstance(predictions, tuple) else kept
        if isinstance(predictions, tuple | list) and not any(len(getattr(row, "shape", ())) for row in predictions):
            return _keep_rows("predictions", predictions, mask)
        return map_leaves(lambda path, output: _keep_rows(path, output, mask), predictions, "predictions")

    def _missing(self, what: str, rows: Any) -> Any:
        missing = self.padded_batch_size - rows
        if isinstance(missing, int | np.integer) and missing < 0:
            raise ValueError(
                f"{what} has {rows} rows, but padded_batch_size is {self.padded_batch_size}; set it to a full batch's"
            )
        return missing

    def _pad(self, path: str, tensor: Any) -> Any:
        if tensor is None:
            return None
        missing = self._missing(path, _rows(path, tensor))
        if is_tensorflow(tensor):
            tf = sys.modules["tensorflow"]
            zeros = tf.zeros(tf.concat([[missing], tf.shape(tensor)[1:]], 0), tensor.dtype)
            return tf.ensure_shape(tf.concat([tensor, zeros], 0), [self.padded_batch_size, *tensor.shape[1:]])
        if missing == 0:
            return tensor
        shape = (missing, *tensor.shape[1:])
        if is_a(tensor, "torch", "Tensor"):
            return sys.modules["torch"].cat([tensor, tensor.new_zeros(shape)])
        arrays = sys.modules["jax"].numpy if is_a(tensor, "jax", "Array") else np
        return arrays.concatenate([tensor, arrays.zeros(shape, tensor.dtype)], dtype=tensor.dtype)


def _rows(what: str, tensor: Any) -> Any:
    if not hasattr(tensor, "shape"):
        raise ValueError(f"{what} is a {type(tensor).__name__}, not a tensor with rows; convert it or leave it out")
    if len(tensor.shape) == 0:
        raise ValueError(f"{what} is a scalar, which has no rows; give it a batch dimension or leave it out")
    return sys.modules["tensorflow"].shape(tensor)[0] if tensor.shape[0] is None else int(tensor.shape[0])


def _keep_rows(what: str, output: Any, mask: NDArray[np.float64]) -> Any:
    if output is None:
        return None
    output = output if hasattr(output, "shape") else np.asarray(output)
    rows = _rows(what, output)
    if rows > len(mask):
        raise ValueError(f"{what} has {rows} rows, but padding_mask has {len(mask)}; call update_mask for every batch")
    real = np.flatnonzero(mask[:rows])
    return sys.modules["tensorflow"].gather(output, real) if is_tensorflow(output) else output[real]
