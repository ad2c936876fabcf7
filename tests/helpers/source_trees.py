"""Writes a small enclave's source, and derives its effects."""

from callfold.edl import apply_hints, lay_out, read_edl, read_hints
from callfold.suggest.source import derive_effects
from callfold.toolchain import select_backend


def write_tree(folder, edl, files):
    for name, text in {"e.edl": f"enclave {{ {edl} }};", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def derive_from(folder, edl, files, **options):
    write_tree(folder, edl, files)
    layout = lay_out(read_edl(folder / "e.edl"))
    if "hints.toml" in files:
        layout = apply_hints(layout, read_hints(folder / "hints.toml", layout))
    return derive_effects(folder, layout, select_backend().include_dirs, **options)
