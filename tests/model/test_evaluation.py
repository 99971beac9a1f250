import numpy as np
import polars as pl
import pytest

import classwise as cw
from classwise.model import evaluation
from tests.made_up import applicants


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_long_file_is_counted_whole_in_bounded_memory(monkeypatch, tmp_path, weight):
    weights = pl.int_range(pl.len()) % 3
    train, rows = (applicants(n, n).with_columns(w=weights) for n in (400, 30_000))
    model = cw.train(train, "approved", models="logistic", weight=weight).model
    whole = model.evaluate(rows)
    monkeypatch.setattr(evaluation, "_MAX_ROWS", 4_000)
    monkeypatch.setattr("classwise.model.batches._BATCH_CELLS", 20_000)
    bounded, outcome = model.evaluate(rows), model.outcome(rows)[0]
    assert len(outcome.y) <= 4_000 and bounded.rows == 30_000
    assert np.allclose(outcome.proba, model.predict_proba(rows)[outcome.sample[0]])
    assert np.allclose(bounded.confusion.counts, whole.confusion.counts)
    assert bounded.metrics["f1"].value == pytest.approx(whole.metrics["f1"].value)
    for name in ("log_loss", "roc_auc"):
        assert bounded.metrics[name].low < whole.metrics[name].value < bounded.metrics[name].high
    assert "stratified sample" in " ".join(bounded.notes)
