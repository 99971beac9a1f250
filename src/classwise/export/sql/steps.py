"""From expressions to a chain of `SELECT`s, each of which reads the one before it.

An expression becomes a column if it has a name, is used twice, or would nest too deeply. Any other
is written where it is used. A step passes on only the columns that later ones need.
"""

import re
from collections import Counter
from collections.abc import Sequence

from classwise.export.backend import Unexportable
from classwise.export.names import free_names
from classwise.export.sql.cases import NEW_LINE
from classwise.export.sql.dialects import Dialect
from classwise.export.sql.expressions import REFERENCE, Expression, Query

_MAX_ALIAS_BYTES = 50


def write_steps(query: Query, results: Sequence[str]) -> list[list[str]]:
    """Return each step's columns. The last step has the `results`, as `result_1` and so on."""
    dialect = query.dialect
    final = Expression(len(query.expressions), " ".join(results), 0, 0)
    expressions = [*query.expressions.values(), final]
    uses, operands = Counter({final.number: 2}), dict[int, set[int]]()
    for one in reversed(expressions):
        if uses[one.number]:
            references = list(map(int, REFERENCE.findall(one.text)))
            uses.update(references)
            operands[one.number] = set(references)
    needs = _columns([one for one in expressions if uses[one.number]], operands, uses, dialect)
    for one_by_one in (False, True):
        steps = _schedule(expressions, needs, one_by_one)
        if max(map(len, steps)) <= dialect.max_columns:
            break
    else:
        raise Unexportable(
            f"its query would need {max(map(len, steps)):,} columns at once, and {dialect.title} "
            f"allows {dialect.max_columns:,}"
        )
    aliases = _aliases([expressions[number] for number in needs], dialect)

    def written(text: str) -> str:
        def operand(match: re.Match) -> str:
            number = int(match[1])
            return aliases.get(number) or written(expressions[number].text)

        return REFERENCE.sub(operand, text)

    columns, earlier = [], set[int]()
    for step in steps[:-1]:
        new = [f"{written(expressions[n].text)} AS {aliases[n]}" for n in step if n not in earlier]
        passed = ", ".join(aliases[n] for n in step if n in earlier)
        columns.append([passed, *new] if passed else new)
        earlier = set(step)
    columns.append([f"{written(text)} AS result_{n}" for n, text in enumerate(results, 1)])
    return [[text.replace(NEW_LINE, "\n      ") for text in step] for step in columns]


def _aliases(columns: list[Expression], dialect: Dialect) -> dict[int, str]:
    """Return each column's alias: its name if it has one, shortened and made distinct."""
    aliases = {one.number: f"v{one.number}" for one in columns}
    names = {
        one.number: one.name.encode()[:_MAX_ALIAS_BYTES].decode(errors="ignore")
        for one in columns
        if one.name
    }
    taken = [*aliases.values(), "source_row", "true", "false"]  # SQLite renames the last two.
    free = free_names(names.values(), taken, str.casefold)
    return aliases | dict(zip(names, map(dialect.identifier, free), strict=True))


def _columns(
    used: list[Expression], operands: dict[int, set[int]], uses: Counter, dialect: Dialect
) -> dict[int, set[int]]:
    """Return the expressions that become columns, each with the columns that it reads."""
    nesting: dict[int, int] = {}
    columns = {one.number for one in used if one.name or one.is_column or uses[one.number] > 1}
    reads: dict[int, set[int]] = {}
    for one in used:
        own = operands[one.number]
        columns |= {n for n in own if nesting[n] + one.nesting > dialect.max_nesting}
        nesting[one.number] = one.nesting + max((nesting[n] for n in own - columns), default=0)
        reads[one.number] = (own & columns).union(*(reads[n] for n in own - columns))
    return {number: reads[number] for number in sorted(columns)}


def _schedule(
    expressions: list[Expression], needs: dict[int, set[int]], one_by_one: bool
) -> list[list[int]]:
    """Return each step's columns: as early as can be, or a pipeline after the one before it."""
    first: dict[int, int] = {}
    readers: dict[int, list[int]] = {}
    pipeline = start = 0
    for number, operands in needs.items():
        if one_by_one and expressions[number].pipeline != pipeline:
            pipeline, start = expressions[number].pipeline, max(first.values(), default=0)
        first[number], readers[number] = max([start, *(first[n] + 1 for n in operands)]), []
        for operand in operands:
            readers[operand].append(number)
    for number in reversed(needs):  # Named tables wait for their sum, so that they read as one.
        if expressions[number].name and NEW_LINE in expressions[number].text:
            first[number] = min(first[n] for n in readers[number]) - 1
    last = {n: max([first[n], *(first[one] - 1 for one in own)]) for n, own in readers.items()}
    steps: list[list[int]] = [[] for _ in range(max(first.values()) + 1)]
    for number in needs:
        for step in steps[first[number] : last[number] + 1]:
            step.append(number)
    return steps
