"""Programs written for scikit-learn give the same `scores` with only their imports changed."""

import ast
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose

from tests.classifiers.estimators import ENTRIES

PROGRAMS = sorted((Path(__file__).parent / "gallery").glob("*.py"))
ESTIMATORS = {entry.name for entry in ENTRIES if entry.has_twin}
SOLVER_NOISE = 0.005
# Where random draws, bins or the choice between close splits differ, scores move as between seeds.
SEED_NOISE = dict.fromkeys(
    [
        "boosting_regularisation",
        "categories_and_constraints",
        "comparison_on_toy_shapes",
        "forest_importances",
        "learning_in_batches",
        "out_of_bag_error",
        "sorting_documents",
        "voting_and_stacking",
    ],
    0.03,
)


def with_our_imports(source):
    """Return the program with each estimator imported from classwise, and their names."""
    program, body, changed = ast.parse(source), [], set()
    for statement in program.body:
        if not isinstance(statement, ast.ImportFrom):
            body.append(statement)
            continue
        for name in (alias.name for alias in statement.names):
            module = "classwise" if name in ESTIMATORS else statement.module
            body += ast.parse(f"from {module} import {name}").body
            changed |= {name} & ESTIMATORS
    return ast.unparse(ast.Module(body, [])), changed


def run(source):
    names = {}
    try:
        exec(source, names)
    finally:
        plt.close("all")
    return names


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_the_scores_are_scikit_learns(path):
    plt.switch_backend("agg")
    source = path.read_text("utf-8")
    changed, names = with_our_imports(source)
    expected, found = run(source)["scores"], run(changed)
    assert names and all(found[name].__module__.startswith("classwise") for name in names)
    assert expected and list(found["scores"]) == list(expected)
    noise = SEED_NOISE.get(path.stem, SOLVER_NOISE)
    for key, score in found["scores"].items():
        assert_allclose(score, expected[key], rtol=0, atol=noise, err_msg=str(key))


def test_the_programs_use_every_estimator():
    used = [with_our_imports(path.read_text("utf-8"))[1] for path in PROGRAMS]
    assert set().union(*used) == ESTIMATORS
