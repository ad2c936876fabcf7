"""Small programs with enclaves of their own, which `callfold demo` runs."""

from pathlib import Path

ROOT = Path(__file__).parent
NAMES = sorted(path.parent.name for path in ROOT.glob("*/app.c"))
