"""Says which switch a command is about, a variant or the user's own, and builds it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.ovs.builds import derived, switch_build, user_tree
from callfold.ovs.builds.switch_build import CompiledSwitch, LinkAddition, SwitchBuild
from callfold.ovs.builds.switch_variants import build_variant, compile_variant
from callfold.paths import check_input

PATCHED = "patched"


@dataclass(frozen=True)
class SwitchChoice:
    """With a `tree`, a `patch` or both, this is the user's switch, and `variant` does not count."""

    variant: str = "slow"
    source: Path | None = None
    """The unmodified Open vSwitch to build on, or None for Debian's."""
    tree: Path | None = None
    patch: Path | None = None

    def __post_init__(self) -> None:
        # A mistake is reported now, and not after a build that may take minutes.
        if self.tree:
            user_tree.check_tree(self.tree)
        if self.patch:
            check_input(self.patch)

    @property
    def is_patched(self) -> bool:
        return bool(self.tree or self.patch)

    @property
    def title(self) -> str:
        """Words such as "switch (variant slow)", or "switch built from DIR with FILE"."""
        if not self.is_patched:
            return f"switch (variant {self.variant})"
        parts = (("from", self.tree), ("with", self.patch))
        return " ".join(["switch built", *(f"{word} {path}" for word, path in parts if path)])

    @property
    def options(self) -> list[str]:
        """The words that make the same choice on a command line."""
        variant = None if self.variant == SwitchChoice.variant else self.variant
        values = {"variant": variant, "source": self.source, "tree": self.tree, "patch": self.patch}
        return [word for key, value in values.items() if value for word in (f"--{key}", str(value))]

    def compile(self, progress: Callable[[str], None]) -> CompiledSwitch:
        if not self.is_patched:
            return compile_variant(self.variant, self.source, progress)
        port = switch_build.compile_port(self.source, progress)
        snapshot = user_tree.snapshot(port, self.tree, self.patch)
        with user_tree.explaining_errors(self.tree, self.patch):
            compiled = derived.compile_tree(port, PATCHED, snapshot, progress)
        if self.tree and not self.patch:
            # The next `suggest` must see new files, and the proxies of a changed EDL. A tree that
            # cannot be written is still built.
            with suppress(CallfoldError):
                derived.describe_tree(compiled, self.tree)
        return compiled

    def build(self, progress: Callable[[str], None]) -> SwitchBuild:
        if not self.is_patched:
            return build_variant(self.variant, self.source, progress)
        return self.link(self.compile(progress))

    def link(self, compiled: CompiledSwitch, additions: Sequence[LinkAddition] = ()) -> SwitchBuild:
        """Links what `compile` returned for the user's switch."""
        with user_tree.explaining_errors(self.tree, self.patch):
            return switch_build.link(compiled, additions)
