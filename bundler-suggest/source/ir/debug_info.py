"""Reads lines, names and the members of unions from a module's debug information."""

import os
import re
from functools import cached_property

_NODE = re.compile(r"^(!\d+) = (.*)", re.M)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_RECORD_TAGS = ("DW_TAG_structure_type", "DW_TAG_class_type")
_NOT_HELD = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
_UNION = re.compile(r"^(!\d+) = .*?tag: DW_TAG_union_type", re.M)
_NAMED_TYPE = re.compile(
    r'^(!\d+) = .*?tag: DW_TAG_(?:structure_type|class_type|typedef), name: "(\w+)', re.M
)


class DebugInfo:
    def __init__(self, text: str) -> None:
        self._text = text
        self._parsed: dict[str, dict[str, str]] = {}

    @cached_property
    def _nodes(self) -> dict[str, str]:
        return dict(_NODE.findall(self._text))

    def _fields(self, node: str) -> dict[str, str]:
        if node not in self._parsed:
            self._parsed[node] = dict(_FIELD.findall(self._nodes.get(node, "")))
        return self._parsed[node]

    def _string(self, node: str, field: str) -> str:
        quoted = self._fields(node).get(field, "").strip('"').encode()
        return os.fsdecode(_ESCAPE.sub(_unescaped, quoted))

    def position(self, node: str) -> tuple[str, int]:
        """Returns the file and the line of an instruction, a function or a variable."""
        node = self._fields(node).get("var", node)
        fields = self._fields(node)
        file = fields.get("file") or self._fields(fields.get("scope", "")).get("file", "")
        path = os.path.join(self._string(file, "directory"), self._string(file, "filename"))
        return path, int(fields.get("line", 0))

    def name(self, node: str) -> str:
        """Returns the name of a function or a variable. A static local is `function::name`."""
        node = self._fields(node).get("var", node)
        name, scope = self._string(node, "name"), self._fields(node).get("scope", "")
        is_local = "DISubprogram(" in self._nodes.get(scope, "")
        return f"{self.name(scope)}::{name}" if is_local and name else name

    def member_of_variable(self, node: str, offset: int, size: int) -> str:
        """Returns the innermost member of a global that holds those bytes, or "" if none does."""
        variable = self._fields(self._fields(node).get("var", ""))
        return self._member(variable.get("type", ""), 8 * offset, 8 * size)

    def member_of_record(self, name: str, offset: int) -> str:
        """Returns the name of the member at that offset in a struct or a class, or ""."""
        return self._member(self._types_by_name.get(name, ""), 8 * offset, 1)

    def structs_in_unions(self) -> set[str]:
        """Returns the names of the structs that unions hold at any depth, and of their typedefs.

        The IR gives a union only its largest member. It calls a struct with no name `anon`."""
        names, seen = set[str](), set[str]()
        waiting = _UNION.findall(self._text)
        while waiting:
            node = waiting.pop()
            fields, name = self._fields(node), self._string(node, "name").partition("<")[0]
            if (
                node in seen
                or fields.get("tag") in _NOT_HELD
                or "DISubprogram" in self._nodes[node]
            ):
                continue
            seen.add(node)
            if fields.get("tag") in (*_RECORD_TAGS, "DW_TAG_typedef"):
                names.add(name or "anon")
            waiting += re.findall(r"!\d+", fields.get("baseType", ""))
            waiting += re.findall(r"!\d+", self._nodes.get(fields.get("elements", ""), ""))
        return names

    @cached_property
    def _types_by_name(self) -> dict[str, str]:
        return {name: node for node, name in _NAMED_TYPE.findall(self._text)}

    def _underlying(self, node: str) -> dict[str, str]:
        """Returns the fields of a type, behind its typedefs, qualifiers and array dimensions."""
        fields = self._fields(node)
        while "baseType" in fields and ("size" not in fields or "array" in fields["tag"]):
            fields = self._fields(fields["baseType"])
        return fields

    def _member(self, type_node: str, first_bit: int, bits: int) -> str:
        whole = self._underlying(type_node)
        if whole.get("tag") not in _RECORD_TAGS or not int(whole.get("size", 0)):
            return ""
        first_bit %= int(whole["size"])
        for node in re.findall(r"!\d+", self._nodes.get(whole.get("elements", ""), "")):
            member = self._fields(node)
            if member.get("tag") == "DW_TAG_member":
                start, size = int(member.get("offset", 0)), int(member.get("size", 0))
                if start <= first_bit and first_bit + bits <= start + size:
                    inner = self._member(member["baseType"], first_bit - start, bits)
                    name = inner or self._string(node, "name")
                    return "" if name.startswith("_") else name  # it is a library's business
        return ""


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())
