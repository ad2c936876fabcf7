"""Runs mypy --strict on the source.

mypy cannot follow setup.py's `package_dir`, so it is given a tree of links laid out as the
installed package.
"""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

tree = Path("build/typed")
shutil.rmtree(tree, ignore_errors=True)
for package, folder in runpy.run_path("setup.py")["PACKAGES"].items():
    target = tree.joinpath(*package.split("."))
    target.mkdir(parents=True)
    for source in Path(folder).glob("*.py"):
        (target / source.name).symlink_to(source.absolute())
scripts = [str(path) for folder in ("bench", ".ci") for path in Path(folder).glob("*.py")]
sys.exit(subprocess.call([sys.executable, "-m", "mypy", "--strict", tree / "callfold", *scripts]))
