"""Imports point one way."""

import ast

from conftest import ROOT

ORDER = (
    "errors support hmm audio features text lm lexicon annotations corpus scoring pretrained acoustic decoder "
    "alignment streaming model recognizer training tasks formats cli __main__ __init__"
)


def test_imports_point_only_up_the_table():
    order = ORDER.split()
    for path in (ROOT / "asr").rglob("*.py"):
        part = path.relative_to(ROOT / "asr").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("asr."):
                assert order.index(node.module.split(".")[1]) <= order.index(part), f"{path} imports {node.module}"
