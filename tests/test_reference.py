"""Every public name has a docstring, an example, and a place in the site's reference."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import classwise as cw
from classwise.compare.findings.readable import SmallTree
from classwise.explain.results import Explanation
from classwise.serve.app import create_app

DOCS = Path(__file__).parents[1] / "docs"
MODULES = cw, cw.metrics, cw.plots
NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
}
# Users hold these without importing them from `classwise`.
OTHERS = {f"{one.__module__}.{one.__name__}": one for one in (Explanation, SmallTree, create_app)}
NAMES |= OTHERS
# A member's example may stand in its class's docstring.
MEMBERS = {
    f"classwise.{owner.__name__}.{name}": (member, owner)
    for owner in (cw.Model, cw.Run)
    for name, member in vars(owner).items()
    if not name.startswith("_") and hasattr(member, "__get__")
}


def examples(*things):
    found = (doctest.DocTestParser().get_examples(inspect.getdoc(one)) for one in things)
    return "".join(example.source for some in found for example in some)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_has_an_example_of_its_own(name):
    assert NAMES[name].__doc__
    assert examples(NAMES[name])


@pytest.mark.parametrize("name", MEMBERS)
def test_a_member_is_described_and_used_in_an_example(name):
    member, owner = MEMBERS[name]
    assert member.__doc__
    assert re.search(rf"\.{name.rpartition('.')[2]}\b", examples(member, owner))


@pytest.mark.parametrize("name", OTHERS)
def test_the_reference_has_what_lies_outside_the_public_modules(name):
    assert f":: {name}\n" in (DOCS / "reference.md").read_text("utf-8")


@pytest.mark.parametrize("module", MODULES)
def test_the_reference_takes_every_name_of_each_public_module(module):
    page = (DOCS / "reference.md").read_text("utf-8")
    assert f".. automodule:: {module.__name__}\n   :members:\n" in page
    (left_out,) = re.findall(r":exclude-members: (.*)", page)
    assert all(getattr(cw, name) in MODULES for name in left_out.split(", "))
