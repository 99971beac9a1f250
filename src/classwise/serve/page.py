"""The page that describes a served model to a person. Like a report, it needs no network."""

import json

from classwise.messages import list_some
from classwise.report.page import Card, Overview, render_page, table
from classwise.serve.guard import MAX_BODY_BYTES
from classwise.serve.openapi import ERROR_STATUSES, row_fields
from classwise.serve.service import MAX_EXPLAINED_ROWS, Service


def page(service: Service) -> str:
    """Return the routes, the fields of a row, an example, and the errors."""
    trained = service.model.trained
    routes = [
        ("POST /predict", f"Predictions and probabilities for up to {service.max_rows:,} rows."),
        ("POST /explain", f"Why each of up to {MAX_EXPLAINED_ROWS:,} rows got its decision."),
        ("POST /explain?change=A,B", "Also a change to those columns that turns the decision."),
        ("GET /health", "Answers once the model is ready. It needs no key."),
        ("GET /openapi.json", "This page as OpenAPI, for tools that make or test a client."),
    ]
    fields = [
        (name, field["description"], ", ".join(map(str, field.get("examples", ()))))
        for name, field in row_fields(service).items()
    ]
    needed = "A row needs each of these; send null for a missing value. Others are ignored."
    body = f"A body is a JSON list of rows, of at most {MAX_BODY_BYTES:,} bytes."
    errors = [(str(status), why) for status, why in ERROR_STATUSES.items()]
    parts = {
        "Requests": [
            table("Routes", body, ("Route", "Answer"), routes, texts=2),
            table("Fields", needed, ("Field", "Value", "Common values"), fields, texts=3),
        ],
        "Example": [
            Card("code", "Send to /predict", "The row is made up.", _json(service.example)),
            Card("code", "The answer", "One for each row.", _json(service.example_prediction)),
        ],
        "Errors": [table("Statuses", "Each lists its problems.", (), errors, texts=2)],
    }
    targets, classes = (
        list_some([f"“{name}”" for name in names])
        for names in (trained.target.columns, trained.target.class_names)
    )
    headline, sentence = f"This server predicts {targets}.", f"Its answers are {classes}."
    overview = Overview("HTTP interface", headline, [sentence], [], [])
    return render_page(overview, parts)


def _json(row: dict[str, object]) -> str:
    return json.dumps([row], ensure_ascii=False, indent=1)
