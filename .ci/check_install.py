"""check_install.py [--every-way] [PYTHON...]

Builds an sdist, and from that a wheel. Installs it into a clean environment outside the checkout,
and runs the whole job there. --every-way also installs from the sdist, and from this repository's
last commit by its git URL.
"""

import argparse
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SETUP = runpy.run_path(str(ROOT / "setup.py"))
# Together these commands use every native part and every kind of data file, except the switch's.
JOB = [
    "callfold doctor",
    "callfold ovs --help",
    "callfold demo flows -o out",
    "callfold run out/plan.toml -- out/app out/enclave.signed.so",
    "callfold patch out/plan.toml --source {package}/examples/flows -o fold.patch",
    "callfold export out/trace.db --plan out/plan.toml -o report.html",
    "callfold runtime install hotcall",
]
# Importing every module finds one that needs a package of the `dev` extra, which no test would
# notice.
IMPORT_ALL = """
import callfold, importlib, pkgutil
for module in pkgutil.walk_packages(callfold.__path__, "callfold."):
    name = module.name.rpartition(".")[2]
    if not name.startswith(("__main__", "libcallfold_", "libhotcall_")):
        importlib.import_module(module.name)
print(callfold.__path__[0])
"""


def run(*command: str | Path, cwd: Path) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["CALLFOLD_CACHE"] = str(cwd / "cache")
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def source_files() -> list[Path]:
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [Path(name) for name in listed.split("\0") if (ROOT / name).is_file()]


def build(files: list[Path], scratch: Path) -> tuple[Path, Path]:
    """Builds the sdist and the wheel from a copy of `files`.

    In the checkout, leftovers of an earlier build could hide a file that the packaging misses.
    """
    tree = scratch / "source"
    for file in files:
        (tree / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, tree / file)
    run(sys.executable, "-m", "build", "--outdir", scratch, tree, cwd=scratch)
    return next(scratch.glob("*.tar.gz")), next(scratch.glob("*.whl"))


def check_sdist(sdist: Path, files: list[Path]) -> None:
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    if lacking := set(map(str, files)) - held - {".gitignore"}:
        sys.exit(f"the sdist lacks {sorted(lacking)}: see MANIFEST.in")


def check_wheel(wheel: Path, files: list[Path]) -> None:
    wanted = {
        str(Path(*package.split("."), file.relative_to(folder)))
        for package, folder in SETUP["TOP_FOLDERS"].items()
        for file in files
        if file.is_relative_to(folder)
    }
    wanted |= {str(Path(*each.name.split(".")).with_name(each.file)) for each in SETUP["NATIVE"]}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if name.startswith("callfold/")}
    if wanted != held:
        sys.exit(f"the wheel lacks {sorted(wanted - held)}, and has {sorted(held - wanted)} extra")


def check_job(python: str, source: str, scratch: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="é ", dir=scratch) as name:
        folder = Path(name)
        programs = folder / "venv/bin"
        run(python, "-m", "venv", programs.parent, cwd=folder)
        run(programs / "pip", "install", "--no-compile", source, cwd=folder)
        package = run(programs / "python", "-c", IMPORT_ALL, cwd=folder).strip()
        for line in JOB:
            program, *words = (word.format(package=package) for word in line.split())
            run(programs / program, *words, cwd=folder)
        print(f"{run(python, '--version', cwd=folder).strip()} runs the job from {source}")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--every-way", action="store_true")
    parser.add_argument("pythons", nargs="*", default=[sys.executable])
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory(prefix="callfold-install-") as name:
        files = source_files()
        sdist, wheel = build(files, Path(name))
        check_sdist(sdist, files)
        check_wheel(wheel, files)
        others = [str(sdist), f"git+{ROOT.as_uri()}"] if options.every_way else []
        for python in options.pythons:
            for source in [str(wheel), *others]:
                check_job(python, source, Path(name))


if __name__ == "__main__":
    main()
