"""Runs mypy --strict on the source. It cannot follow `package_dir`, so it gets a tree of links."""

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
