"""Options are passed by name at each step, so these check that none is dropped or crossed."""

import inspect

import pytest

import classwise as cw
from classwise.cli import main
from classwise.messages import flag

# A value for each keyword that is unlike its default, and unlike the others of its type.
TEXTS = "test group order_by weight label_separator positive embed encoding separator sheet costs"
LISTS = "target ignore keep protected increasing decreasing missing special bins"
SHAPING = {
    **{name: f"my {name}" for name in TEXTS.split()},
    **{name: [f"my {name}"] for name in LISTS.split()},
    "scale": "500,20,40",
    "metric": "f1",
    "prefer": "speed",
    "models": ["tree"],
    "kind": ["zip=category"],
    "blank_labels": "empty",
    "memory_limit": "2GB",
    "max_size": "3MB",
    "sample_only": True,
    "time_limit": 7.0,
    "seed": 5,
    "jobs": 1,
    "folds": 3,
    "holdout": 0.2,
    "threshold": 0.3,
    "min_precision": 0.8,
    "coverage": 0.9,
    "show_rows": True,
    "shareable": True,
    "shuffle": True,
    "store_rows": True,
}
OTHERS = {"cluster": "my cluster", "out": "my out", "overwrite": True, "resume": True}


class CalledError(Exception):
    pass


def stop(*arguments, **keywords):
    raise CalledError(arguments, keywords)


def test_every_keyword_has_a_value_here():
    assert {"data", "progress", *SHAPING, *OTHERS} == set(inspect.signature(cw.train).parameters)


@pytest.mark.parametrize("name", SHAPING | OTHERS)
def test_an_option_of_the_command_sets_its_own_keyword_alone(name, monkeypatch, tmp_path):
    signature, value = inspect.signature(cw.train), (SHAPING | OTHERS)[name]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("classwise.api.train.train", stop)
    words = [] if value is True else value if isinstance(value, list) else [str(value)]
    with pytest.raises(CalledError) as called:
        main(["train", "rows.csv", flag(name), *words])
    passed = signature.bind(*called.value.args[0], **called.value.args[1]).arguments
    changed = {key for key in passed if passed[key] != signature.parameters[key].default}
    assert changed == {"data", "out", "progress", name}
    assert passed[name] == value


@pytest.mark.parametrize("name", SHAPING)
def test_a_keyword_is_recorded_for_repeating_the_run(name, monkeypatch):
    monkeypatch.setattr("classwise.api.train.run_training", stop)
    with pytest.raises(CalledError) as called:
        cw.train("rows.csv", **{name: SHAPING[name]})
    options = called.value.args[0][0]
    assert options.given == {"data": "rows.csv", name: SHAPING[name]}
