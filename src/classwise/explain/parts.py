"""Finding the part of a model that an explanation is about: a column, a pipeline or a head."""

from classwise.columns.schema import Schema
from classwise.errors import InputError
from classwise.io.names import name_key
from classwise.messages import suggest
from classwise.model.ensemble import Head, Pipeline
from classwise.model.trained import Trained


def position_of(schema: Schema, name: str | int) -> int:
    """Return the place of a column that the user names, whatever its case and spacing."""
    text = str(name)
    if text in schema.names:
        return schema.names.index(text)
    keys = [name_key(known) for known in schema.names]
    if name_key(text) not in keys:
        raise InputError(f"The model uses no column {name!r}. {suggest(text, schema.names)}")
    return keys.index(name_key(text))


def first_pipeline(trained: Trained) -> Pipeline:
    """Return the pipeline that speaks for a model of one member."""
    return trained.ensemble.members[0].pipelines[0]


def head_of(pipeline: Pipeline, columns: range) -> Head:
    """Return the head that predicts the output with these probability columns."""
    return next(head for head in pipeline.heads if set(columns) & set(head.columns.tolist()))
