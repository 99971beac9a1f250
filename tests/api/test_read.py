from datetime import datetime

import polars as pl

import classwise as cw


def test_read_types_every_column_and_logs_what_it_skipped(tmp_path, caplog):
    path = tmp_path / "a.csv"
    path.write_text(
        "Export\n\nzip;pay;rate;day\n01234;1.200 €;2,5;25.12.2024\n98765;900 €;;\n", "utf-8"
    )
    frame = cw.read(path)
    assert frame.rows() == [
        ("01234", 1200, 2.5, datetime(2024, 12, 25)),
        ("98765", 900, None, None),
    ]
    assert frame.dtypes[1:3] == [pl.Int64, pl.Float64]
    assert "above the header" in caplog.text
    assert cw.read(path, kind={"zip": "number"})["zip"][0] == 1234


def test_only_whole_numbers_that_a_float_holds_exactly_become_integers():
    cells = {"whole": [-1.0, None, 3.0], "half": [1.0, 1.5, 2.0], "huge": [1.0, 2.0, 1e300]}
    frame = cw.read(cells)
    assert frame.dtypes == [pl.Int64, pl.Float64, pl.Float64]
    assert frame.to_dict(as_series=False) == cells
