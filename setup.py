"""Maps the top-level folders into one package, and compiles the native parts."""

import os
import platform
import shlex
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

TOP_FOLDERS = {
    "callfold": "callfold",
    "callfold.analyzer": "analyzer",
    "callfold.edl": "edl",
    "callfold.examples": "examples",
    "callfold.hotcall": "hotcall",
    "callfold.ovs": "ovs-cases",
    "callfold.predict": "predict",
    "callfold.store": "store",
    "callfold.suggest": "bundler-suggest",
    "callfold.toolchain": "toolchain",
    "callfold.tracer": "tracer",
    "callfold.ui": "ui",
}
_ROOT = Path(__file__).parent
PACKAGES = TOP_FOLDERS | {
    f"{package}.{inner}": f"{folder}/{inner.replace('.', '/')}"
    for package, folder in TOP_FOLDERS.items()
    for inner in sorted(find_packages(_ROOT / folder))
}
DATA_SUFFIXES = ["c", "cpp", "h", "cmake", "mk", "ld", "patch", "sh"]
DATA_SUFFIXES += ["edl", "html", "lark", "sql", "toml"]
CFLAGS = ["-std=gnu11", "-O2", "-g", "-Wall", "-Wextra", "-fvisibility=hidden", "-D_GNU_SOURCE"]
DEBIAN_PACKAGES = "gcc libc6-dev libsqlite3-dev"


class Native(Extension):
    """A plain shared library or program, which Python starts but never imports."""

    def __init__(
        self,
        package: str,
        file: str,
        sources: list[str],
        libraries: list[str],
        flags: Sequence[str] = (),
    ) -> None:
        super().__init__(
            f"{package}.{Path(file).stem}",
            sorted(path for pattern in sources for path in glob(pattern, recursive=True)),
            include_dirs=[
                "edl",
                "edl/abi",
                PACKAGES[package],
                "hotcall/include",
                "toolchain/sim/include",
            ],
            libraries=libraries,
        )
        self.file, self.flags = file, flags  # for the compiler and the linker


class BuildNative(build_ext):
    def run(self) -> None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            raise PlatformError("callfold runs only on x86-64 Linux")
        super().run()

    def build_extensions(self) -> None:
        # Python's own link flags may have its folder as an rpath, for the traced program to search.
        linker = shlex.split(f"{os.environ.get('CC') or 'cc'} {os.environ.get('LDFLAGS', '')}")
        self.compiler.set_executables(linker_so=[*linker, "-shared"], linker_exe=linker)
        super().build_extensions()

    def get_ext_filename(self, fullname: str) -> str:
        *package, stem = fullname.split(".")
        file = next(native.file for native in NATIVE if Path(native.file).stem == stem)
        return os.path.join(*package, file)

    def build_extension(self, ext: Native) -> None:
        target = self.get_ext_fullpath(ext.name)
        try:
            objects = self.compiler.compile(
                ext.sources,
                self.build_temp,
                include_dirs=ext.include_dirs,
                extra_postargs=[*CFLAGS, *ext.flags],
            )
        except CompileError as error:
            raise CompileError(f"{error}\nOn Debian, callfold needs: {DEBIAN_PACKAGES}") from error
        if ext.file.endswith(".so"):
            flags = [f"-Wl,-soname,{ext.file}", "-Wl,-z,now,-Bsymbolic", "-Wl,--no-undefined"]
            self.compiler.link_shared_object(
                objects, target, libraries=ext.libraries, extra_postargs=[*flags, *ext.flags]
            )
        else:
            self.compiler.link_executable(objects, target, libraries=ext.libraries)


class Wheel(bdist_wheel):
    """No native part uses Python's C API, so one wheel serves every version."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


ENGINE = ["hotcall/engine/**/*.c", "hotcall/untrusted/*.c"]
INTERPOSE = "edl/interpose/*.c"
NATIVE = [
    Native("callfold.store", "callfold-scan", ["store/trace/reading/scan.c"], ["sqlite3"]),
    Native(
        "callfold.toolchain", "libcallfold_urts.so", ["toolchain/sim/urts/*.c"], ["dl", "pthread"]
    ),
    Native(
        "callfold.tracer",
        "libcallfold_trace.so",
        ["tracer/preload/*.c", INTERPOSE],
        ["dl", "pthread"],
    ),
    Native("callfold.tracer", "callfold-collect", ["tracer/collector/*.c"], ["sqlite3", "pthread"]),
    Native("callfold.tracer", "callfold-inject", ["tracer/injector/*.c"], []),
    Native(
        "callfold.hotcall",
        "libcallfold_fold.so",
        ["hotcall/preload/*.c", INTERPOSE, "hotcall/packed/*.c", *ENGINE],
        ["dl", "pthread"],
    ),
    Native(
        "callfold.hotcall",
        "callfold-replay",
        ["hotcall/player/*.c", "hotcall/packed/*.c", *ENGINE],
        ["dl", "pthread"],
    ),
    # It is never unloaded, since the uRTS keeps pointers to its OCall tables.
    Native(
        "callfold.hotcall",
        "libhotcall_gate.so",
        ["hotcall/gate/*.c", *ENGINE],
        ["pthread"],
        ["-DHOTCALL_GATE_LIBRARY", "-Wl,-z,nodelete"],
    ),
]

if __name__ == "__main__":
    setup(
        packages=list(PACKAGES),
        package_dir=PACKAGES,
        package_data={"": ["py.typed", *(f"**/*.{suffix}" for suffix in DATA_SUFFIXES)]},
        include_package_data=False,
        ext_modules=NATIVE,
        cmdclass={"build_ext": BuildNative, "bdist_wheel": Wheel},
    )
