"""The time that a pipeline takes for a single row, estimated from its sizes and with no clock.

For one row most of it is the cost of Python's calls, and the rest is that of reading the model from
memory. The constants are set from the times that `benchmarks.model_size --pipelines` prints.
"""

from typing import Any

import numpy as np

from classwise.classifiers.trees.predictor import TreePredictor
from classwise.model.ensemble import Pipeline

_PER_PIPELINE, _PER_PART, _PER_HASHED_PART = 10e-6, 7e-6, 30e-6
_PER_HEAD, _PER_LEVEL, _PER_LAYER, _PER_WEIGHT = 14e-6, 6e-9, 4e-6, 2e-10
_PER_SPARSE, _PER_USER_MODEL = 80e-6, 2e-4
_SPARSE = ("encoder.crossed_onehot", "encoder.tfidf")


def row_seconds(pipeline: Pipeline) -> float:
    """Return about how long a pipeline takes to encode, predict and calibrate one row alone."""
    parts: tuple[Any, ...] = pipeline.encoder.parts
    encoding = sum(_PER_HASHED_PART if hasattr(one, "levels") else _PER_PART for one in parts)
    is_sparse = any(getattr(one, "sparse", False) or one.record_tag in _SPARSE for one in parts)
    encoding += _PER_SPARSE * is_sparse
    return _PER_PIPELINE + encoding + sum(_head_seconds(head.predictor) for head in pipeline.heads)


def _head_seconds(predictor: Any) -> float:
    if isinstance(predictor, TreePredictor):
        # A row's mean number of splits, over all the trees.
        roots = np.repeat(predictor.cover[predictor.starts[:-1]], np.diff(predictor.starts))
        return _PER_HEAD + _PER_LEVEL * float((predictor.cover / roots).sum())
    if not hasattr(predictor, "record_tag"):
        return _PER_USER_MODEL
    layers = getattr(predictor, "coefs", None) or getattr(predictor, "whitening", ())
    if hasattr(predictor, "frequencies"):
        layers = [predictor.frequencies] * 4
    return _PER_HEAD + sum(_PER_LAYER + _PER_WEIGHT * layer.size for layer in layers)
