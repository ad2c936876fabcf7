"""The runner reports faults that are planted in callfold, and does not blame it for others."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from differential import __main__ as command_line
from differential.generator.assembly import generate
from differential.generator.recipe import Recipe
from differential.registry import FEATURES
from differential.runner import behaviour, trial
from differential.runner.commands import Commands
from differential.runner.comparison import Finding, Report, compare

pytestmark = pytest.mark.slow

_KEPT = frozenset({"repeated_questions"})
PROJECT = generate(Recipe(0, added=_KEPT, dropped=frozenset(FEATURES) - _KEPT))
_LAST_OUTPUT = 'show("state", sum);'


def before_the_end(source, statement):
    assert _LAST_OUTPUT in source
    return source.replace(_LAST_OUTPUT, f"{statement}\n{_LAST_OUTPUT}")


def findings_of(project, folder):
    return [(each.stage, each.kind) for each in compare(project, folder / "p").findings]


@pytest.fixture
def plant(monkeypatch):
    """Has `change(folder)` follow each use of one of callfold's commands."""

    def after(command, change):
        real = Commands.callfold

        def faulty(self, *arguments, **options):
            done = real(self, *arguments, **options)
            if arguments[0] == command:
                change(self.folder)
            return done

        monkeypatch.setattr(Commands, "callfold", faulty)

    return after


def test_a_sound_fold_is_counted(tmp_path):
    report = compare(PROJECT, tmp_path / "p")
    assert report.findings == []
    assert report.folds("run")
    assert report.folds("patch")


def test_faults_on_an_untraced_input_and_a_leaked_secret_are_found(plant, tmp_path):
    def leak(folder):
        with open(folder / "plan.toml", "a") as plan:
            plan.write(f"# {PROJECT.secret:#x}\n")

    def write_a_file(folder):
        if (cwd := folder / "runs/run-resized/files").exists():
            (cwd / "stray").touch()

    def change_the_sum(folder):
        source, rounds = folder / "src/app.c", PROJECT.inputs["traced"]["INPUT_ROUNDS"]
        source.write_text(before_the_end(source.read_text(), f"sum += input_rounds != {rounds};"))

    plant("suggest", leak)
    plant("run", write_a_file)
    plant("patch", change_the_sum)
    found = [("suggest", "secret"), ("run", "files"), ("patch", "output")]
    assert findings_of(PROJECT, tmp_path) == found


@pytest.mark.parametrize(("statement", "kind"), [("for (;;) pause();", "hang"), ("?", "build")])
def test_a_patch_that_breaks_the_program_is_found(statement, kind, plant, tmp_path, monkeypatch):
    def break_it(folder):
        source = folder / "src/app.c"
        source.write_text(before_the_end(source.read_text(), statement))
        monkeypatch.setattr(behaviour, "_HANG_SECONDS", 1)

    plant("patch", break_it)
    assert findings_of(PROJECT, tmp_path) == [("patch", kind)]


def test_a_program_that_varies_is_not_blamed_on_callfold(tmp_path):
    source = before_the_end(PROJECT.files["src/app.c"], 'show("process", getpid());')
    varying = replace(PROJECT, files=PROJECT.files | {"src/app.c": source})
    assert findings_of(varying, tmp_path) == [("generator", "varies")]


def test_a_failure_is_kept_and_shrunk(tmp_path, monkeypatch):
    def fails_with_an_abort(project, folder, _callfold):
        folder.mkdir(parents=True)
        aborts = "rare_abort" in project.features
        return Report([Finding("run", "crash", "planted")] if aborts else [])

    monkeypatch.setattr(trial, "compare", fails_with_an_abort)
    options = ["--seeds", "3", "--with", "rare_abort", "--shrink", "--keep", str(tmp_path)]
    done = CliRunner().invoke(command_line.main, options)
    assert done.exit_code == 1
    assert "python -m differential --seeds 3 --with rare_abort\n" in done.output
    left = done.output.rpartition("features: ")[2].splitlines()[0].split()
    assert sorted(FEATURES[name].kind for name in left) == ["ecall_twist", "scene"]
    assert (tmp_path / "seed-3").is_dir()
