"""Has a Makefile in the style of Intel's samples link the runtime, by including hotcall.mk."""

import re
from pathlib import Path

from callfold.suggest.patch.file_edits import Edit, to_text

_NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make looks for them
_PREFIX = "hotcall-runtime"
# hotcall.mk works by adding to these variables, so the Makefile must both set and use them.
_VARIABLES = (
    "SGX_EDGER8R",
    "App_Name",
    "App_C_Flags",
    "App_Link_Flags",
    "{enclave}_Name",
    "{enclave}_C_Flags",
    "{enclave}_Link_Flags",
)
_ENCLAVE = "Enclave"  # how the samples begin the enclave's variables; others use the EDL's name
_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDES_FRAGMENT = re.compile(r"^ *-?include\b.*\bhotcall\.mk\s*$", re.M)
_PLAIN_PATH = re.compile(r"[\w./+-]+")
_LINES = """
# These lines link the HotCall runtime, and must stay last. The first build installs it.
{settings}HOTCALL_PREFIX ?= {prefix}
include $(HOTCALL_PREFIX)/share/hotcall/hotcall.mk
$(HOTCALL_PREFIX)/share/hotcall/hotcall.mk:
\tSGX_SDK=$(SGX_SDK) callfold runtime install $(HOTCALL_PREFIX) \\
\t    --enclave-cflags="$(MITIGATION_CFLAGS)"
"""


def makefile_edits(root: Path, edl: Path) -> list[Edit] | None:
    """Returns the edits after which the tree's Makefile links the runtime for this EDL.

    The list is empty if it does so already. None means that the user must change the build."""
    folders = (folder for folder in reversed(edl.parents) if folder.is_relative_to(root))
    attempts = (_edits_in(folder, edl) for folder in folders)
    return next((edits for edits in attempts if edits is not None), None)


def _edits_in(root: Path, edl: Path) -> list[Edit] | None:
    """Does the same for the Makefile of one folder above the EDL."""
    path = next((root / name for name in _NAMES if (root / name).is_file()), None)
    if not path or path.is_symlink():
        return None
    source = path.read_bytes()
    code = _COMMENT.sub("", to_text(source))
    if _INCLUDES_FRAGMENT.search(code):
        return []
    place = edl.relative_to(root)
    fitting = (name for name in (_ENCLAVE, edl.stem) if _is_intel_style(code, place, name))
    enclave = next(fitting, "")
    if not enclave or (root / _PREFIX).exists():
        return None
    # hotcall.mk looks for the EDL no deeper than one folder down.
    settings = f"HOTCALL_EDL := {place}\n" if len(place.parts) > 2 else ""
    if enclave != _ENCLAVE:
        settings += f"HOTCALL_ENCLAVE := {enclave}\n"
    unfinished = "" if source.endswith(b"\n") else "\n"
    return [Edit(path, len(source), unfinished + _LINES.format(settings=settings, prefix=_PREFIX))]


def _is_intel_style(code: str, edl: Path, enclave: str) -> bool:
    """Whether hotcall.mk would reach every rule that it must, and only this EDL's enclave.

    `enclave` is how the names of the enclave's variables begin."""
    if not _PLAIN_PATH.fullmatch(str(edl)):
        return False
    recipes = "\n".join(re.findall(r"^\t.*", code.replace("\\\n", " "), re.M))
    variables = [name.format(enclave=enclave) for name in _VARIABLES]
    flags = [name for name in variables if not name.endswith("_Name")]
    bridges = re.escape(str(edl.with_name(f"{edl.stem}_t.o")))
    targets = [r"\$\(App_Name\)", re.escape(f"$({enclave}_Name)"), bridges]
    return (
        all(re.search(rf"^\s*{re.escape(name)}\s*[:?]?=", code, re.M) for name in variables)
        and all(f"$({name})" in recipes for name in flags)
        and all(re.search(rf"^{target}\s*:", code, re.M) for target in targets)
        and set(re.findall(r"([\w.+-]+\.edl)\b", recipes)) == {edl.name}
        and not re.search(r"^clean\s*::|hotcall", code, re.M | re.I)
    )
