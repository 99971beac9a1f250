"""From a request's body to its response, both JSON. Nothing here knows of connections."""

import base64
import io
import json
import logging
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import polars as pl
from PIL import Image

from classwise.api.model import Model
from classwise.columns.column import Column
from classwise.columns.meaning import CellError
from classwise.columns.zones import SEVERAL
from classwise.errors import InputError
from classwise.explain.reason_codes import DEFAULT_REASONS, read_reason_codes
from classwise.io.raw import RawTable
from classwise.model.background import value_of
from classwise.runtime.stopping import Stopped, clock, scope
from classwise.serve.rows import RequestError, problem, read_rows

MAX_ROWS, MAX_IMAGE_ROWS, MAX_EXPLAINED_ROWS = 10_000, 256, 100
MAX_SECONDS = 60

_QUICK_BYTES, _QUICK_SECONDS = 16_000, 0.02
_WARM_ROWS = 256  # Enough to take the paths of a large batch.


class Service:
    """Predicts and explains for one model, which is compiled and warm once this is made."""

    def __init__(self, model: Model, reasons: int = 0, reason_codes: Any = None) -> None:
        self._reasons, self._codes = reasons, None
        if reason_codes is not None:
            self._codes = read_reason_codes(reason_codes, model.trained)
            self._reasons = reasons or DEFAULT_REASONS
            for note in self._codes.notes:
                logging.getLogger("classwise").warning(note)
        self.model, self._schema = model, model.trained.schema
        self._has_images = any(column.kind == "image" for column in self._schema.columns)
        self.max_rows = MAX_IMAGE_ROWS if self._has_images else MAX_ROWS
        choices = zip(self._schema.columns, model.trained.background.choices, strict=True)
        self.example = {column.name: _example(column, typical) for column, typical in choices}
        one = to_json([self.example])
        self._plain_keys: list[str] = []
        self.predict(to_json([self.example] * _WARM_ROWS))
        self.example_prediction = json.loads(self.predict(one))[0]
        self.explain(one)
        self._classes = pl.Series(model.trained.target.outputs[0].classes).to_list()
        # With one output, no more keys than these means no sets, points or reasons.
        is_single = model.trained.target.form == "single"
        if is_single and len(self.example_prediction) == len(self._classes) + 2:
            self._plain_keys = list(self.example_prediction)
        self._row_seconds = min(_seconds(lambda: self.predict(one)) for _ in range(5))

    def is_quick(self, body: bytes) -> bool:
        """Tell whether `predict` is sure to take no more than a fiftieth of a second."""
        if self._has_images or len(body) > _QUICK_BYTES:
            return False
        return body.count(b"{") * self._row_seconds < _QUICK_SECONDS

    def predict(self, body: bytes) -> bytes:
        """Return, for each row, the columns that `classwise predict` adds to it."""
        raw = read_rows(body, self._schema, self.max_rows)
        if self._plain_keys and raw.frame.height == 1:
            return to_json([self._plain_prediction(raw)])
        predictions = []
        batches = self.model.score_batches(raw, reasons=self._reasons, reason_codes=self._codes)
        for frame, _ in batches if raw.frame.height else ():
            added = frame.get_columns()[raw.frame.width :]
            names = [column.name for column in added]
            rows = zip(*(column.to_list() for column in added), strict=True)
            predictions += [dict(zip(names, row, strict=True)) for row in rows]
        return to_json(predictions)

    def _plain_prediction(self, raw: RawTable) -> dict[str, Any]:
        """Return one row's answer without a frame, which takes as long to make as the answer."""
        trained = self.model.trained
        scored = trained.score_rows(self._schema.apply(raw))
        label = self._classes[trained.decision.decide(scored.proba)[0, 0]]
        values = label, *scored.proba[0].tolist(), scored.warnings[0]
        return dict(zip(self._plain_keys, values, strict=True))

    def explain(self, body: bytes, change: Sequence[str] = ()) -> bytes:
        """Return, for each row, what `classwise explain --json` prints."""
        raw = read_rows(body, self._schema, MAX_EXPLAINED_ROWS)
        found = self.model.explain(raw, change=change) if raw.frame.height else []
        documents = [one.to_dict() for one in found]
        if codes := self._codes:
            for one, document in zip(found, documents, strict=True):
                document["reasons"] = [why._asdict() for why in codes.reasons(one, self._reasons)]
        return to_json(documents)


def to_json(document: Any) -> bytes:
    """Return strict JSON in ASCII, which even half of a surrogate pair survives."""
    return json.dumps(document, allow_nan=False).encode()


def run_with_timeout(work: Callable[..., bytes], *arguments: Any) -> bytes:
    """Return a response, or raise `RequestError` for the caller's mistake or too long a wait."""
    try:
        with scope(clock() + MAX_SECONDS):
            return work(*arguments)
    except CellError as error:
        raise RequestError(422, problem(error.reason, error.row, error.column)) from None
    except InputError as error:
        raise RequestError(422, problem(str(error))) from None
    except Stopped:
        message = f"The request needs more than {MAX_SECONDS} s. Send fewer rows at a time."
        raise RequestError(413, problem(message)) from None


def _example(column: Column, typical: Any) -> Any:
    """Return a made-up cell."""
    if column.kind == "text":
        return "This is an example of a text."
    if column.kind == "image":
        Image.new("RGB", (8, 8), "grey").save(file := io.BytesIO(), "PNG")
        return base64.b64encode(file.getvalue()).decode()
    if not len(typical):
        return None
    value = value_of(column, typical[0 if column.kind == "category" else len(typical) // 2])
    if isinstance(value, datetime):
        return value.isoformat() + ("Z" if column.zone == SEVERAL else "")
    return f"{value:f} {column.unit}" if column.notation == "duration" else value


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
