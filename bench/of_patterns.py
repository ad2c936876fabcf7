"""The analyzer's recall and precision on the generated programs of tests/planted."""

import subprocess
import sys
from pathlib import Path

_TESTS = Path(__file__).resolve().parent.parent / "tests"


def patterns(folder: Path) -> None:
    print(flush=True)
    subprocess.run([sys.executable, "-m", "planted", "--keep", folder], cwd=_TESTS, check=True)
