"""Finds the headers that a tree needs: its own, the compiler's, the SDK's and the generated."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from callfold import edl
from callfold.edl.compiler import run_compiler
from callfold.edl.header import bridge_header
from callfold.errors import CallfoldError

_GENERATED = re.compile(r"(.+)_([tu])\.h")
_NOWHERE = "/callfold-generated"  # exists only for clang
OWN_HEADERS = Path(__file__).with_name("include")
_SDK_HEADERS = Path(edl.__file__).with_name("abi")


class Headers:
    def __init__(
        self, files: Sequence[Path], include_dirs: Sequence[Path], *, is_host: bool
    ) -> None:
        self._is_host = is_host
        self._include_dirs = [folder.absolute() for folder in include_dirs]
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._by_name[path.name].append(path)
        sdks = [folder for folder in self._include_dirs if (folder / "sgx_trts.h").is_file()]
        foreign = ["/usr/include", "/usr/lib", _NOWHERE, _SDK_HEADERS, OWN_HEADERS.parent, *sdks]
        self._foreign = tuple(f"{os.path.normpath(str(folder))}/" for folder in foreign)
        last = [*self._include_dirs, _SDK_HEADERS, _NOWHERE]
        self.fallback_flags = [f"-idirafter{folder}" for folder in last]

    @cached_property
    def libclang_flags(self) -> list[str]:
        """libclang's wheel has no <stddef.h> and the like, so the C compiler lends its own."""
        folders = [str(OWN_HEADERS)]
        with suppress(OSError):
            folders.append(run_compiler(["-print-file-name=include"], "").stdout.strip())
        return [f"-idirafter{folder}" for folder in folders if folder]

    def default_flags(self, is_cxx: bool) -> list[str]:
        """Returns the flags for a file that has no compile command."""
        flags = [f"-I{folder}" for folder in self._include_dirs]
        if self._is_host:
            return flags
        for sdk in (folder for folder in self._include_dirs if (folder / "tlibc").is_dir()):
            libraries = ["libcxx"] * is_cxx + ["tlibc"]
            flags += ["-nostdinc", *(f"-isystem{sdk / name}" for name in libraries)]
        return flags

    def is_the_programs(self, path: Path) -> bool:
        """Whether a file is neither the system's, the SDK's nor generated here."""
        return not os.path.normpath(path).startswith(self._foreign)

    def supply(self, name: str, source: Path, flags: list[str], generated: dict[str, str]) -> None:
        """Add to `flags` or to `generated` what lets `source` find a missing header."""
        if header := self._nearest(name, source):
            flag = f"-idirafter{header.parents[len(Path(name).parts) - 1]}"
            if flag not in flags:
                flags.append(flag)
        elif (parts := _GENERATED.fullmatch(name)) and (path := self._edl(parts[1], source)):
            with suppress(CallfoldError):  # the header stays missing, which is reported
                interface = edl.read_edl(path, self._include_dirs)
                side = "trusted" if parts[2] == "t" else "untrusted"
                generated[f"{_NOWHERE}/{name}"] = bridge_header(interface, side)
                if (flag := f"-idirafter{path.parent}") not in flags:
                    flags.append(flag)

    def _edl(self, stem: str, source: Path) -> Path | None:
        outside = (folder / f"{stem}.edl" for folder in self._include_dirs)
        return self._nearest(f"{stem}.edl", source) or next(filter(Path.is_file, outside), None)

    def _nearest(self, name: str, source: Path) -> Path | None:
        """Returns the file of that name whose path has most in common with that of `source`.

        Returns None if there is none, or if two are equally near and differ in their contents."""
        by_nearness = defaultdict(list)
        for path in self._by_name.get(Path(name).name, []):
            if str(path).endswith(f"/{name}"):
                by_nearness[len(os.path.commonpath([path, source]))].append(path)
        nearest = by_nearness[max(by_nearness, default=0)]
        return nearest[0] if len({path.read_bytes() for path in nearest}) == 1 else None
