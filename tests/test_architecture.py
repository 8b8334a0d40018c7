"""Imports point one way, and a small fit loads nothing heavy."""

import ast
import subprocess
import sys
from pathlib import Path

import thetahat

ROOT = Path(thetahat.__file__).parent
LAYERS = [
    "errors",
    "progress",
    "display",
    "symbolic",
    "kernels",
    "families",
    "likelihood",
    "solve",
    "inference",
    "report",
    "inputs",
    "fitting",
    "derivation",
    "simulation",
    "integrations",
    "cli",
]
# The public calls hand Dask collections over, inside a function.
HANDOVERS = {("fitting", "integrations")}


def imports(path):
    """(module, whether the import runs when the file is loaded)."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("thetahat."):
            yield node.module.split(".")[1], node in tree.body


def test_imports_point_down():
    upward = [
        f"{path.relative_to(ROOT)} imports {target}"
        for rank, layer in enumerate(LAYERS)
        for path in (ROOT / layer).rglob("*.py")
        for target, at_load in imports(path)
        if LAYERS.index(target) > rank and (at_load or (layer, target) not in HANDOVERS)
    ]
    assert not upward


def test_a_first_small_fit_imports_nothing_heavy():
    script = "import sys, thetahat; thetahat.fit([1, 2, 4], 'weibull'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded).isdisjoint({"numba", "sympy", "pandas", "scipy", "matplotlib"})
