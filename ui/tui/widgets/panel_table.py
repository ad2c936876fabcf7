"""A table that is one of several panels on a screen. Its first title is the panel's."""

from callfold.ui.tui.widgets.cursor_table import CursorTable


class PanelTable(CursorTable):
    DEFAULT_CSS = """
    PanelTable { scrollbar-gutter: stable; }
    PanelTable > .table--header { background: $panel; text-style: bold; }
    """

    @property
    def _shows_cursor(self) -> bool:
        return self.has_focus
