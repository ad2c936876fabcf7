"""Converts the tables of a format 1 plan to the current format."""

from callfold.edl import Layout
from callfold.store.plan.assumptions import every_assumption
from callfold.store.plan.plan import Bundle
from callfold.tables import TomlTable


def migrate_format_1(root: TomlTable, layout: Layout) -> None:
    """Replaces `reorder = true` by enabling the bundle and vouching for every assumption.

    In format 1, that key had a bundle patched even if it was disabled or its safety was in doubt.
    """
    bundles = [t for t in root.tables("suggestion") if t.data.get("kind") == Bundle.kind]
    names = [each.name for each in every_assumption([call.name for call in layout.ecalls])]
    for table in (*bundles, *root.table("patch").tables("loop")):
        if table.get("reorder", bool, False):
            table.data.update(enabled=True, vouched=names)
        table.data.pop("reorder", None)
