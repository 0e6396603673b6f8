import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import streamlearn as sl
from streamlearn.cli import COMMANDS
from streamlearn.core.names import PUBLIC

HEAVY = {"cv2", "matplotlib", "numba", "river", "scipy", "sklearn", "torch"}


def modules_after(code):
    code += "\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split())


def test_importing_the_package_loads_nothing_heavy():
    assert not modules_after("import streamlearn") & {*HEAVY, "numpy"}


def test_no_commands_help_loads_anything_heavy():
    code = "import contextlib; from streamlearn.cli import main"
    for name in COMMANDS:
        code += f"\nwith contextlib.suppress(SystemExit): main([{name!r}, '--help'])"
    assert not modules_after(code) & HEAVY


def test_our_learners_do_not_load_torch():
    assert "torch" not in modules_after(
        "import streamlearn as sl; sl.PatchSOMClassifier, sl.Engine, sl.Publisher"
    )


def test_type_checkers_see_the_public_names():
    tree = ast.parse(Path(sl.__file__).read_text())
    [guarded] = [node for node in tree.body if isinstance(node, ast.If)]
    assert {
        n.name: line.module.removeprefix("streamlearn.") for line in guarded.body for n in line.names
    } == PUBLIC
    with pytest.raises(AttributeError):
        _ = sl.nothing


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    """A file where each cache folder would go stops even root from writing there."""
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "double.py").write_text(
        "from numba import int64\nfrom streamlearn.core.jit import kernel\n"
        "@kernel((int64,))\ndef double(x):\n    return 2 * x\nprint(double(21))"
    )
    homeless = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    homeless |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    assert (
        subprocess.check_output([sys.executable, tmp_path / "double.py"], env=homeless, text=True) == "42\n"
    )
