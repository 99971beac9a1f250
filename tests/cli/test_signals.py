import os
import signal
import subprocess
import sys

import pytest

import classwise as cw
from tests.made_up import applicants

# The signal arrives once the first batch has been handed to the writer.
SCRIPT = """
import signal, sys
from classwise.api.model import Model
from classwise.cli import main

def score_batches(*arguments, original=Model.score_batches, **options):
    yield from original(*arguments, **options)
    signal.raise_signal(int(sys.argv[1]))

signal.signal(int(sys.argv[1]), signal.SIG_DFL)
Model.score_batches = score_batches
main(sys.argv[2:])
"""


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without a signal")
@pytest.mark.parametrize(
    ("name", "out"), [("SIGTERM", "x.csv"), ("SIGTERM", "x.xlsx"), ("SIGHUP", "x.parquet")]
)
def test_an_ended_command_leaves_no_rows_and_the_earlier_file(tmp_path, name, out):
    cw.read(applicants()).write_csv(tmp_path / "new.csv")
    cw.train(applicants(), "approved", models="logistic", folds=2).model.save(tmp_path / "model")
    (tmp_path / out).write_text("earlier")
    before, number = set(tmp_path.iterdir()), int(getattr(signal, name))
    arguments = [str(number), "predict", "model", "new.csv", "--out", out, "--overwrite"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    ended = subprocess.run(
        [sys.executable, "-c", SCRIPT, *arguments], cwd=tmp_path, env=environment
    )
    assert ended.returncode == -number
    assert set(tmp_path.iterdir()) == before
    assert (tmp_path / out).read_text() == "earlier"
