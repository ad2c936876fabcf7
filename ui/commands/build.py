"""`callfold build` compiles an enclave and its program, with the runtime linked in."""

import shlex
from pathlib import Path

import click

from callfold.toolchain import EnclaveSpec, build_app, build_enclave, select_backend
from callfold.ui.options.common import PATH, exclude_option, include_option, note, split_words


class _ListOptions(click.Command):
    """Lets `--enclave a.c b.c` stand for `--enclave a.c --enclave b.c`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        repeated = None
        for argument in args:
            if argument.startswith("-"):
                repeated = argument if argument in ("--enclave", "--app") else None
            elif repeated and expanded[-1] != repeated:
                expanded.append(repeated)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


@click.command(
    cls=_ListOptions,
    epilog="Example: callfold build --edl kv.edl --enclave enclave.c --app app.c -o out",
)
@click.option("--edl", type=PATH, required=True, help="The enclave's interface.")
@click.option(
    "--enclave",
    type=PATH,
    required=True,
    multiple=True,
    metavar="SRC...",
    help="Its C or C++ sources, and static libraries.",
)
@click.option("--app", type=PATH, multiple=True, metavar="SRC...", help="The program's sources.")
@click.option("-o", "output", type=PATH, required=True, metavar="DIR", help="Where to build.")
@include_option
@exclude_option
@click.option("--cflags", default="", callback=split_words, help="For both sides, after -O2 -g.")
@click.option("--ldflags", default="", callback=split_words, help="For linking the program.")
@click.option(
    "--threads",
    type=click.IntRange(1, 4096),
    default=EnclaveSpec.threads,
    show_default=True,
    help="TCS slots.",
)
@click.option(
    "--heap-mib",
    type=click.IntRange(1, 1 << 20),
    default=EnclaveSpec.heap_bytes >> 20,
    show_default=True,
    help="The enclave's heap.",
)
@click.option(
    "--stack-kib",
    type=click.IntRange(32, 1 << 20),
    default=EnclaveSpec.stack_bytes >> 10,
    show_default=True,
    help="Each thread's stack.",
)
def build(
    edl: Path,
    enclave: tuple[Path, ...],
    app: tuple[Path, ...],
    output: Path,
    include_dirs: tuple[Path, ...],
    excluded: tuple[str, ...],
    cflags: list[str],
    ldflags: list[str],
    threads: int,
    heap_mib: int,
    stack_kib: int,
) -> None:
    """Build an enclave and its program, with the runtime linked in.

    Uses Intel's SDK if SGX_SDK is set (in simulation mode, unless SGX_MODE=HW), or else the
    embedded simulator, which protects nothing.
    """
    backend = select_backend()
    sizes = heap_mib << 20, stack_kib << 10
    spec = EnclaveSpec(edl, enclave, include_dirs, cflags, threads, *sizes, excluded)
    built = build_enclave(spec, output, backend)
    made = [built.enclave]
    if app:
        made.append(build_app(app, built, cflags, ldflags))
    note(f"built {' and '.join(str(output / path.name) for path in made)} ({backend.name})")
    note(f"next: callfold record --edl {shlex.quote(str(edl))} -- CMD")
