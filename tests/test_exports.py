import ast
from pathlib import Path

import classwise as cw


def test_type_checkers_see_every_public_name():
    nodes = ast.walk(ast.parse(Path(cw.__file__).read_text(encoding="utf-8")))
    exported = [node.asname for node in nodes if isinstance(node, ast.alias) and node.asname]
    assert sorted(exported) == sorted([*cw.__all__, "__version__"])
