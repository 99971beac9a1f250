import os
import subprocess
import sys
from pathlib import Path

import pytest

LOANS = Path(__file__).parents[2] / "examples" / "loans.csv"


@pytest.mark.parametrize(
    "arguments",
    [
        ["-c", "from classwise import GaussianNB"],
        ["-c", "from classwise import RandomForestClassifier"],
        ["-m", "classwise", "train", str(LOANS), "--target", "approved"],
    ],
)
def test_running_without_the_compiler_is_refused_by_name(arguments, tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "cannot run with NUMBA_DISABLE_JIT set" in done.stderr
