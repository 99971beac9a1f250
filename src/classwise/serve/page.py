"""The page that describes a served model to a person. Like a report, it needs no network."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from classwise.columns import zones
from classwise.columns.column import Column
from classwise.columns.numbers import CURRENCY_SYMBOLS
from classwise.columns.special_codes import show_code
from classwise.messages import list_some
from classwise.model.trained import TrainedModel
from classwise.report.page import Card, Overview, render_page, table
from classwise.serve.guard import MAX_BODY_BYTES
from classwise.serve.openapi import ERROR_STATUSES, row_fields
from classwise.serve.service import MAX_EXPLAINED_ROWS, Service

_MAX_ARGUMENT_BYTES = 100_000  # Linux passes no argument of over 128 KiB to a program.
_KEY_HEADER = '-H "Authorization: Bearer $CLASSWISE_API_KEY"'


def page(service: Service, url: str, needs_key: bool) -> str:
    """Return an example for `/predict` at `url`, the routes, fields and rule, and the errors."""
    trained = service.model.trained
    routes = [
        ("POST /predict", f"Predictions and probabilities for up to {service.max_rows:,} rows."),
        ("POST /explain", f"Why each of up to {MAX_EXPLAINED_ROWS:,} rows got its decision."),
        ("POST /explain?change=A,B", "Also a change to those columns that turns the decision."),
        ("GET /health", "Answers once the model is ready. It needs no key."),
        ("GET /openapi.json", "This page as OpenAPI, for tools that make or test a client."),
    ]
    paste = "Paste it into a shell such as bash or zsh. The row is made up."
    if needs_key:
        paste = f"Set CLASSWISE_API_KEY to the server's key first. {paste}"
    answer = json.dumps([service.example_prediction], ensure_ascii=False, indent=1)
    body = f"A body is a JSON list of rows, of at most {MAX_BODY_BYTES:,} bytes."
    errors = [(str(status), why) for status, why in ERROR_STATUSES.items()]
    parts = {
        "Example": [
            Card("code", "Send a row", paste, curl_command(url, service.example, needs_key)),
            Card("code", "The answer", "One for each row.", answer),
        ],
        "Requests": [
            table("Routes", body, ("Route", "Answer"), routes, texts=2),
            _fields_card(service),
        ],
        "Decision": _rule_cards(trained),
        "Errors": [table("Statuses", "Each lists its problems.", (), errors, texts=2)],
    }
    targets, classes = (
        list_some([f"“{name}”" for name in names])
        for names in (trained.target.columns, trained.target.class_names)
    )
    access = (
        "Every request but /health needs the server's key, in the header "
        "“Authorization: Bearer KEY”. A browser asks for it as a password, with any user name."
        if needs_key
        else "It needs no key. To require one, start it with CLASSWISE_API_KEY set, and send the "
        "header “Authorization: Bearer KEY”."
    )
    rule = trained.decision.describe(trained.target.class_names)
    sentences = [f"Its answers are {classes}. {rule}", access]
    overview = Overview("HTTP interface", f"This server predicts {targets}.", sentences, [], [])
    return render_page(overview, parts)


def curl_command(url: str, row: dict[str, Any], needs_key: bool) -> str:
    r"""Return one line for a POSIX shell that posts a row, whatever its names and values hold.

    JSON's own escapes stand for the apostrophe, and for whatever a page or a terminal would change.

    >>> print(curl_command("http://localhost/predict", {"l'été": "$5"}, False))
    curl http://localhost/predict -H 'Content-Type: application/json' -d '[{"l\u0027été": "$5"}]'
    """
    text = json.dumps([row], ensure_ascii=False).replace("'", r"\u0027")
    body = shlex.quote("".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text))
    headers = "-H 'Content-Type: application/json'" + (f" {_KEY_HEADER}" if needs_key else "")
    command = f"curl {shlex.quote(url)} {headers} -d"
    if len(body.encode()) > _MAX_ARGUMENT_BYTES:
        return f"printf %s {body} | {command} @-"
    return f"{command} {body}"


def _fields_card(service: Service) -> Card:
    columns, fields = service.model.trained.schema.columns, row_fields(service).values()
    rows = [
        (column.name, f"{field['description']} {_unit(column)}".strip(), _seen(column, field))
        for column, field in zip(columns, fields, strict=True)
    ]
    caption = (
        "A row needs each of these; send null for a missing value. Others are ignored. Ranges are "
        "rounded outward, and a value far outside one can get a warning."
    )
    return table("Fields", caption, ("Field", "Value", "In training"), rows, texts=3)


def _unit(column: Column) -> str:
    """Say what a bare number or time is taken to mean."""
    symbols = column.symbols or ""
    if column.kind == "date":
        clock = zones.clock_of(column.zone)
        if column.zone == zones.SEVERAL:
            return "Give its offset from UTC."
        return f"Without an offset, it is in {clock}." if clock else ""
    if column.unit == "%":
        return "In percent: 25 is 25%."
    if "%" in symbols:
        return "As a fraction: 0.25 is 25%."
    units = [column.unit, *(symbol for symbol in symbols if symbol in CURRENCY_SYMBOLS)]
    return f"In {' or '.join(filter(None, units))}." if any(units) else ""


def _seen(column: Column, field: dict[str, Any]) -> str:
    """Return a column's common categories, or its range and special codes."""
    if examples := field.get("examples"):
        return ", ".join(examples) + (" and others" * (len(examples) < len(column.categories)))
    if column.low is None:
        return ""
    codes = f"; special codes {', '.join(map(show_code, column.special))}"
    return column.describe_range(rough=True) + (codes if column.special else "")


def _rule_cards(trained: TrainedModel) -> Iterator[Card]:
    """Yield the rule in force, with every number that a client needs to repeat its decisions."""
    rule, names = trained.decision, [str(name) for name in trained.target.class_names]
    caption = rule.describe(trained.target.class_names)
    headers, rows = tuple[str, ...](), list[tuple[str, ...]]()
    if rule.costs is not None:
        headers = "Actual", "Predicted", "Cost"
        pairs = zip(*rule.costs.nonzero(), strict=True)
        rows = [(names[i], names[j], f"{rule.costs[i, j]:,.10g}") for i, j in pairs]
    elif rule.thresholds is not None:
        headers = "Predicted", "From a probability of"
        positives = names if trained.target.multilabel else names[rule.positive :: 2]
        rows = [(name, f"{at:.10g}") for name, at in zip(positives, rule.thresholds, strict=True)]
    elif rule.class_weights is not None and not trained.target.multilabel:
        headers = "Class", "Weight"
        rows = [(name, f"{w:.10g}") for name, w in zip(names, rule.class_weights, strict=True)]
    if rule.coverage is not None:
        caption += (
            f" Its set has each class with a probability of at least {rule.set_cutoff:.3g}, and "
            f"holds the true one for {100 * rule.coverage:g}% of rows."
        )
    yield table("The decision rule", caption, headers, rows, texts=len(headers) - 1)
