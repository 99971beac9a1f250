"""Every public name has a complete numpydoc: parameters, defaults, attributes and returns."""

import dataclasses
import inspect
import re

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import classwise as cw
from tests.test_reference import NAMES

CLASSES = {name: thing for name, thing in NAMES.items() if inspect.isclass(thing)}
ESTIMATORS = {name: cls for name, cls in CLASSES.items() if issubclass(cls, BaseEstimator)}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("classwise")


def public_methods(cls):
    for name in dir(cls):
        found = inspect.getattr_static(cls, name)
        method = getattr(found, "fn", found)  # `available_if` wraps a method.
        if not name.startswith("_") and inspect.isfunction(method) and is_ours(method):
            yield name, method


CALLABLES = {name: thing for name, thing in NAMES.items() if inspect.isfunction(thing)}
CALLABLES |= ESTIMATORS
CALLABLES |= {
    f"{owner}.{name}": method
    for owner, cls in CLASSES.items()
    for name, method in public_methods(cls)
}


def section(thing, title):
    """Return the type and the description of each name in one section of a docstring."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", (inspect.getdoc(thing) or "") + "\n", flags=re.M)
    text = dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")
    return {
        name.strip("* "): (kind, description.strip())
        for names, kind, description in re.findall(
            r"^(\S.*?)(?: : (.*))?\n((?: +.*\n)*)", text, re.M
        )
        for name in names.split(",")
    }


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_has_its_type_its_default_and_a_description(name):
    parameters = dict(inspect.signature(CALLABLES[name]).parameters)
    parameters.pop("self", None)
    documented = section(CALLABLES[name], "Parameters")
    assert inspect.getdoc(CALLABLES[name])
    assert set(documented) == set(parameters)
    for parameter in parameters.values():
        kind, description = documented[parameter.name]
        assert kind and description, parameter.name
        if parameter.default is not parameter.empty:
            assert "default=" in kind, parameter.name
            assert eval(kind.partition("default=")[2]) == parameter.default, parameter.name


@pytest.mark.parametrize("name", [name for name in CALLABLES if name not in CLASSES])
def test_what_is_returned_is_described(name):
    function = CALLABLES[name]
    returns_nothing = inspect.signature(function).return_annotation in (None, "None")
    described = section(function, "Returns") | section(function, "Yields")
    assert bool(described) != returns_nothing
    assert all(description for _, description in described.values())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_fitted_attribute_is_described(name):
    X, y = np.random.default_rng(0).integers(0, 5, (60, 3)), np.arange(60) % 2
    cls = ESTIMATORS[name]
    fitted = (cls(models="bayes") if cls is cw.AutoClassifier else cls()).fit(X, y)
    attributes = {one for one in dir(fitted) if re.fullmatch(r"[a-z]\w*_", one)}
    documented = section(cls, "Attributes")
    assert {one for one in attributes if hasattr(fitted, one)} <= set(documented)
    assert all(kind and description for kind, description in documented.values())


@pytest.mark.parametrize("name", [name for name in CLASSES if name not in ESTIMATORS])
def test_each_field_and_property_of_a_result_is_described(name):
    cls = CLASSES[name]
    fields = [one.name for one in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    public = {one for one in [*fields, *getattr(cls, "_fields", ())] if not one.startswith("_")}
    assert public <= set(section(cls, "Attributes"))
    for member, found in vars(cls).items():
        if isinstance(found, property) and not member.startswith("_"):
            assert found.__doc__, member
