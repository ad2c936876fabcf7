"""For the tests of `callfold patch`."""

import os
from dataclasses import replace

from callfold.store import Bundle, read_trace
from helpers.support import callfold, callfold_json


def with_bundles_on(plan, vouched=()):
    """As a user would set a plan that was made without the program's source."""

    def on(rewrite):
        is_bundle = isinstance(rewrite, Bundle)
        return replace(rewrite, enabled=True, vouched=frozenset(vouched)) if is_bundle else rewrite

    return plan.with_each(on)


class Project:
    """A small program of e.edl, enclave.c and app*.c or app*.cpp, which is built and traced.

    It is traced with the enclave's file and `arguments`, and with hints.toml if it has one.
    """

    def __init__(self, folder, files, cflags="", build_options=(), arguments=()):
        self.folder, self.src, self.cflags = folder, folder / "src", cflags
        self.build_options, self.arguments = build_options, arguments
        self.trace, self.plan = folder / "trace.db", folder / "plan.toml"
        self.src.mkdir()
        for name, text in files.items():
            (self.src / name).write_bytes(text.encode(errors="surrogateescape"))
        self.printed, self.before = self.record(self.trace)

    def build(self, name="out", cflags=None):
        """Builds the tree as it is now. Gives the command that runs it."""
        out = self.folder / name
        sources = ["--enclave", self.src / "enclave.c", "--app", *sorted(self.src.glob("app*.c*"))]
        flags = f"-Wall -Werror {self.cflags if cflags is None else cflags}"
        options = ["--cflags", flags, *self.build_options, "-o", out]
        callfold("build", "--edl", self.src / "e.edl", *sources, *options)
        return self.command(name)

    def command(self, name="out"):
        return [self.folder / name / "app", self.folder / name / "enclave.signed.so"]

    def record(self, trace, cflags=None):
        """Builds the tree as it is now. Gives what the program prints, and its transitions."""
        options = ["-f", "--lossless", "-o", trace, "--edl", self.src / "e.edl"]
        if (hints := self.src / "hints.toml").exists():
            options += ["--hints", hints]
        command = [*self.build(cflags=cflags), *self.arguments]
        ordinary = {**os.environ, "HOTCALL_ROUTE": "ordinary"}
        done = callfold("record", *options, "--", *command, env=ordinary, cwd=self.folder)
        return done.stdout, len(read_trace(trace).calls)

    def suggest(self, *options):
        """The advice, with its bundles by function."""
        options = ["--source", self.src, f"--cflags={self.cflags}", *options]
        advice = callfold_json("suggest", self.trace, "-o", self.plan, *options)
        loops = (each for each in advice["suggestions"] + advice["patch_only"])
        return advice | {"bundles": {b["function"]: b for b in loops if b["kind"] == "bundle"}}

    def patch(self, *options, **more):
        options = ["--source", self.src, f"--cflags={self.cflags}", *options]
        return callfold("patch", self.plan, *options, **more)

    def patched(self, cflags=None):
        """What the program prints once it is patched, and its transitions."""
        self.patch("--apply")
        return self.record(self.folder / "after.db", cflags)
