"""The site: these pages, and a reference made from the docstrings."""

from typing import Any

from classwise import __version__

project, release = "classwise", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = False


def _skip_scikit_learns(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave what the estimators inherit from scikit-learn to its own manual."""
    return str(getattr(member, "__module__", "")).startswith("sklearn") or None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _skip_scikit_learns)
