"""The OpenAPI description of the requests and answers of one model."""

from typing import Any

from classwise.columns.column import Column
from classwise.model.background import value_of
from classwise.serve.service import Service

_NAMED_CATEGORIES = 20
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_KINDS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "string", "null"], "description": "A number."},
    "category": {"type": ["string", "number", "boolean", "null"], "description": "A category."},
    "date": {"type": ["string", "null"], "description": "A date, best as 2031-12-24T18:30:00."},
    "text": {"type": ["string", "null"], "description": "A text."},
    "image": {
        "type": ["string", "null"],
        "contentEncoding": "base64",
        "description": "The bytes of an image file, in Base64.",
    },
}
ERROR_STATUSES = {
    400: "The body is not JSON.",
    401: "The API key is missing or wrong.",
    403: "The server has no key, and answers only this machine, as localhost.",
    408: "The body came too slowly.",
    413: "The body is too large, has too many rows, or needs too long.",
    422: "A row is bad. Each problem names its row, counted from 1, and its field.",
    503: "Too many bytes are waiting. Try again.",
}


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _content(schema: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema, **more}}}


_TEXT, _NUMBER = {"type": "string"}, {"type": "number"}
_PROBLEM = _object(
    row={"type": ["integer", "null"]}, field={"type": ["string", "null"]}, message=_TEXT
)
EXPLANATION = _object(
    prediction={},
    probability=_NUMBER,
    unit=_TEXT,
    base=_NUMBER,
    score=_NUMBER,
    contributions=_list(_object(column=_TEXT, value={}, effect=_NUMBER)),
    changes=_list(_object(column=_TEXT, **{"from": {}, "to": {}})),
)


def prediction_schema(service: Service) -> dict[str, Any]:
    """Return the schema of one row's answer from `/predict`."""
    answer = service.example_prediction
    types = {
        name: ["string", "null"] if name.startswith("reason_") else _TYPES[type(value)]
        for name, value in answer.items()
    }
    return _object(**{name: {"type": kind} for name, kind in types.items()})


def row_fields(service: Service) -> dict[str, dict[str, Any]]:
    """Return the schema of each field of a row."""
    trained = service.model.trained
    pairs = zip(trained.schema.columns, trained.background.choices, strict=True)
    return {column.name: _field(column, typical) for column, typical in pairs}


def operation(service: Service, max_rows: int, answer: dict[str, Any]) -> dict[str, Any]:
    """Return the body and the responses of a route that gives one `answer` a row."""
    fields = row_fields(service)
    rows = _list(_object(**fields) | {"required": list(fields)}) | {"maxItems": max_rows}
    error_response = _content(_object(detail=_list(_PROBLEM)))
    responses = {
        str(status): {"description": why} | error_response for status, why in ERROR_STATUSES.items()
    }
    return {
        "requestBody": {"required": True} | _content(rows, example=[service.example]),
        "responses": {"200": _content(_list(answer))} | responses,
    }


def _field(column: Column, typical: Any) -> dict[str, Any]:
    """Describe a column. Only categories that several training rows share are named."""
    if column.kind != "category":
        return _KINDS[column.kind]
    examples = [value_of(column, code) for code in typical[:_NAMED_CATEGORIES]]
    return _KINDS["category"] | {"examples": examples}
