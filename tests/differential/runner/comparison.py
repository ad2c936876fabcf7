"""Takes one program through callfold, and compares it folded and patched with its plain self.

The program's folder ends up with `src` (patched) and `original`, the builds `plain` and `patched`,
the trace and the plan, what each run left in `runs`, and the `log` of all commands.
"""

import re
import shutil
import subprocess
from dataclasses import dataclass, field, replace

from differential.runner.behaviour import launcher, observe
from differential.runner.commands import Commands
from helpers.support import STRICT

_SIGNALS_OF_ABORT = ("SIGABRT", "SIGILL")  # on the simulator, and on Intel's SDK
# How the summary of `run` shows each rewrite. On a busy machine, the worker misses hot OCalls.
_IN_SUMMARY = {
    "posted": r"OCalls took .* posted",
    "answered ahead": r"OCalls took .* answered ahead",
    "hot": r"OCalls took .* through the worker|missed .* hot OCall",
}
OCALL_FOLDS = (*_IN_SUMMARY, "held")


@dataclass(frozen=True)
class Finding:
    stage: str  # "run", "patch" or another command; "generator" if callfold is not to blame
    kind: str
    detail: str

    def __str__(self):
        return f"{self.stage}, {self.kind}: {self.detail}"


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    # On the traced input, by stage. A run that differs there may have ended early, and has none.
    ecalls: dict[str, int] = field(default_factory=dict)
    ocall_folds: set[str] = field(default_factory=set)  # those of OCALL_FOLDS that were used

    def folds(self, stage):
        return stage in self.ecalls and self.ecalls[stage] < self.ecalls["plain"]


class _CannotGoOn(Exception):
    """Its arguments are those of a Finding."""


def compare(project, folder, callfold=None):
    """`folder` must not exist yet."""
    folder.mkdir(parents=True)
    comparison = _Comparison(project, Commands(folder.absolute(), callfold))
    try:
        comparison.run()
    except _CannotGoOn as reason:
        comparison.add(*reason.args)
    except subprocess.TimeoutExpired as error:
        comparison.add("callfold", "hang", str(error))
    return comparison.report


class _Comparison:
    def __init__(self, project, commands):
        self.project, self.commands, self.folder = project, commands, commands.folder
        self.plan = self.folder / "plan.toml"
        self.report = Report()
        self.plain = {}  # its behaviour, by input

    def add(self, stage, kind, detail):
        self.report.findings.append(Finding(stage, kind, detail))

    def run(self):
        self.project.write(self.folder)
        shutil.copytree(self.folder / "src", self.folder / "original")
        self.build("plain", "generator", " ".join(STRICT))
        self.plain = {name: self.run_plain(name) for name in self.project.inputs}
        self.report.ecalls["plain"] = self.plain["traced"].ecalls
        self.make_plan()
        self.seek_secret("suggest", [self.plan])
        self.compare_on_inputs("run", "plain", self.plan)
        if self.project.revised_files:
            self.compare_revised()
        if self.patch():
            self.seek_secret("patch", sorted((self.folder / "src").rglob("*")))
            if any(b"HOTCALL_HOLD(" in text for text in _contents(self.folder / "src").values()):
                self.report.ocall_folds.add("held")
            self.build("patched", "patch")
            self.compare_on_inputs("patch", "patched")

    def build(self, name, stage, warnings="", cwd=None):
        cwd = cwd or self.folder
        for words in self.project.build_arguments(self.folder / name, warnings):
            _require(self.commands.callfold("build", *words, cwd=cwd), stage, "build")
        for source in self.project.builds_without_sgx:
            done = self.commands.other("cc", "-fsyntax-only", source, cwd=cwd)
            _require(done, stage, "build without SGX")

    def observe(self, stage, build, name, plan=None):
        options = {"plan": plan, "counts": name == "traced"}
        if name in self.plain:
            options["usual_seconds"] = self.plain[name].seconds
        variables = self.project.inputs[name]
        return observe(self.commands, f"{stage}-{name}", self.folder / build, variables, **options)

    def run_plain(self, name):
        behaviour = self.observe("plain", "plain", name)
        if behaviour.signal and behaviour.signal not in _SIGNALS_OF_ABORT:
            raise _CannotGoOn("generator", "crash", f"{behaviour.ending} on '{name}'")
        return behaviour

    def make_plan(self):
        (cwd := self.folder / "runs/recorded").mkdir()
        options = [word for edl in self.project.edls for word in ("--edl", self.folder / edl)]
        if self.project.hints:
            options += ["--hints", self.folder / self.project.hints]
        command = launcher(self.folder / "plain", cwd / "output", usual_seconds=2)
        trace, variables = self.folder / "trace.db", self.project.inputs["traced"]
        done = self.commands.callfold(
            "record", *options, "-o", trace, "--", *command, cwd=cwd, variables=variables
        )
        _require(done, "record", "failure", status=self.plain["traced"].status)
        if (cwd / "output").read_bytes() != self.plain["traced"].output:
            self.require_steady("traced")
            self.add("record", "output", "it differs from the plain program's")
        done = self.commands.callfold("suggest", trace, "--source", "src", "-o", self.plan)
        _require(done, "suggest", "failure")

    def patch(self):
        """Whether the tree changed. To decline is right, but not to crash."""
        flags = [word.format(out="plain") for word in self.project.patch_options]
        done = self.commands.callfold("patch", self.plan, "--source", "src", "--apply", *flags)
        if "Traceback" in done.stderr or done.returncode < 0:
            raise _CannotGoOn("patch", "failure", _complaint(done))
        return _contents(self.folder / "src") != _contents(self.folder / "original")

    def compare_on_inputs(self, stage, build, plan=None):
        """Stops at the first difference, since each hang costs the whole time limit."""
        for name, plain in self.plain.items():
            folded = self.observe(stage, build, name, plan)
            if folded != plain:
                self.require_steady(name)
                kind, place = folded.difference_from(plain)
                self.add(stage, kind, f"on the input '{name}', {place}")
                return
            used = (way for way, words in _IN_SUMMARY.items() if re.search(words, folded.summary))
            self.report.ocall_folds.update(used)
            if folded.ecalls == 0:
                raise _CannotGoOn("generator", "count", f"under {stage}, no ECall was counted")
            if folded.ecalls:
                self.report.ecalls[stage] = folded.ecalls

    def require_steady(self, name):
        if any(self.observe("again", "plain", name) != self.plain[name] for _ in range(2)):
            raise _CannotGoOn("generator", "varies", f"two plain runs differ on '{name}'")

    def compare_revised(self):
        """The old plan meets an edited enclave. `run` may refuse it, with exit status 1."""
        tree = self.folder / "revised"
        self.project.write(tree, self.project.files | self.project.revised_files)
        self.build("revised/plain", "generator", cwd=tree)
        plain = self.observe("revised", "revised/plain", "traced")
        folded = self.observe("revised-run", "revised/plain", "traced", self.plan)
        refusals = [replace(plain, status=1), replace(plain, status=1, output=b"", files={})]
        if folded not in [plain, *refusals]:
            self.add("run", "old plan", folded.difference_from(plain)[1])

    def seek_secret(self, stage, paths):
        secret = self.project.secret
        for path in filter(lambda path: path.is_file(), paths):
            digits = re.sub(r"[,_']", "", path.read_text(errors="replace").lower())
            if str(secret) in digits or f"{secret:x}" in digits:
                self.add(stage, "secret", f"{path.name} holds {secret}")


def _require(done, stage, kind, status=0):
    if done.returncode != status or "Traceback" in done.stderr:
        raise _CannotGoOn(stage, kind, f"exit status {done.returncode}: {_complaint(done)}")


def _complaint(done):
    lines = done.stderr.strip().splitlines() or ["no message"]
    return next((line for line in lines if re.search("error:|undefined ref", line)), lines[-1])


def _contents(tree):
    return {path.relative_to(tree): path.read_bytes() for path in tree.rglob("*") if path.is_file()}
