"""Finds the user's copy of source that was compiled in callfold's cache.

What lies in the cache must not be edited, so no plan or patch is made for it. A build marks such
source with a file beside its folder, whose text tells the user how to get a copy.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from callfold.paths import file_digest, read_text
from callfold.ui.discovery.project_folders import DoubtError, may_be_project, shown

MARK = "how-to-get-this-source.txt"
_LEVELS_UP = 3


def is_cached(source: Path) -> bool:
    return (source.parent.parent / MARK).is_file()


def tree_with_copy(folder: Path, compiled: Sequence[Path], callers: Iterable[Path]) -> Path:
    """Returns the tree, at or next to the working folder, that has a copy of the cached `folder`.

    The tree must have each `compiled` file of that folder unchanged, and no other version of one of
    the program's `callers`.
    """
    wanted = {path.relative_to(folder.parent): file_digest(path) for path in compiled}
    if_there = {Path(path.parent.name, path.name): file_digest(path) for path in callers}
    doubts = []
    for tree in _nearby_folders():
        if not any(file_digest(tree / name) for name in wanted):
            continue
        expected = wanted | {name: d for name, d in if_there.items() if file_digest(tree / name)}
        changed = [name for name, digest in expected.items() if file_digest(tree / name) != digest]
        if changed:
            doubts.append(
                f"{shown(tree / changed[0])} is not what the traced program was built from"
            )
        elif file_digest(tree / "compile_commands.json"):
            return tree
    raise DoubtError(doubts[0] if doubts else read_text(folder.parent / MARK).strip())


def _nearby_folders() -> Iterator[Path]:
    here = Path.cwd()
    yield from filter(may_be_project, (here, *here.parents[:_LEVELS_UP]))
    with suppress(OSError):
        owner = here.stat().st_uid
        # In a shared folder such as /tmp, the other trees may be anybody's.
        yield from sorted(path for path in here.iterdir() if path.lstat().st_uid == owner)
