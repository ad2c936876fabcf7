"""What the browser's five views have in common."""

from textual.containers import Container


class Box(Container):
    BLANK = True  # or Textual styles each of its lines, which its children then cover


class View(Box):
    DEFAULT_CSS = """
    View { layout: vertical; }
    View > * { height: 1fr; width: 1fr; }
    """

    def search(self, words: str) -> None:
        """Called at each change of the search."""

    def enter(self) -> None:
        """Called when it comes to the front."""
        self.screen.set_focus(next(widget for widget in self.query("*") if widget.can_focus))
