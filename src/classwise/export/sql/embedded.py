"""Running a statement in an embedded database. DuckDB runs PostgreSQL's steps."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import polars as pl

from classwise.export.sql.dialects import PostgreSQL, SQLite
from classwise.export.sql.expressions import SOURCE
from classwise.export.sql.statement import Statement

_TABLE = "checked"


def run_embedded(statement: Statement, rows: pl.DataFrame) -> list[pl.Series]:
    """Score rows, and return the columns that the statement adds."""
    run = _in_sqlite if isinstance(statement.dialect, SQLite) else _in_duckdb
    pairs = zip(statement.names, run(statement, rows)[rows.width :], strict=True)
    return [pl.Series(name, values, strict=False) for name, values in pairs]


def _in_sqlite(statement: Statement, rows: pl.DataFrame) -> list:
    with closing(sqlite3.connect(":memory:")) as connection:
        fill_sqlite(connection, _TABLE, rows)
        return list(zip(*connection.execute(statement.text(_TABLE)), strict=True))


def _in_duckdb(statement: Statement, rows: pl.DataFrame) -> list:
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        query = statement.text(_TABLE)
        if isinstance(statement.dialect, PostgreSQL):
            database.execute("PRAGMA disable_optimizer")  # It takes most of the time.
            # PostgreSQL tells names apart by their case, so here they are numbered instead.
            first, *others = statement.steps
            for n, name in enumerate(rows.columns):
                old, new = (
                    f"{SOURCE}.{statement.dialect.identifier(name)} AS ",
                    f"{SOURCE}.c{n} AS ",
                )
                first = [new + one[len(old) :] if one.startswith(old) else one for one in first]
            query = replace(statement, steps=[first, *others]).with_struct(_TABLE)
            rows = pl.DataFrame([column.alias(f"c{n}") for n, column in enumerate(rows)])
        database.register(_TABLE, rows.to_arrow())
        return database.sql(query).to_arrow_table().columns


def fill_sqlite(connection: sqlite3.Connection, table: str, rows: pl.DataFrame) -> None:
    """Make a table of rows, with dates as ISO 8601 text."""
    connection.execute(
        f"CREATE TABLE {table} ({', '.join(map(SQLite().identifier, rows.columns))})"
    )
    plain = (
        c.cast(pl.String) if c.dtype.is_temporal() or c.dtype.is_decimal() else c for c in rows
    )
    cells = zip(*(column.to_list() for column in plain), strict=True)
    connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * rows.width)})", cells)
