"""The browser's top line, which lists the views and shows the current view's search text."""

from collections.abc import Iterator, Mapping

from rich.style import Style
from rich.text import Text

from callfold.ui.tui import styles
from callfold.ui.tui.widgets.line_widgets import Lines


class Tabs(Lines):
    DEFAULT_CSS = "Tabs { height: 1; background: $panel; link-style: none; }"

    def __init__(self, titles: Mapping[str, str]) -> None:
        super().__init__()
        self._titles, self.active, self._words = titles, next(iter(titles)), ""
        self.auto_links = False  # Otherwise Textual's link style would replace the tabs' styles.

    def set_titles(self, titles: Mapping[str, str]) -> None:
        self._titles = titles
        self.redraw()

    def show(self, active: str, words: str) -> None:
        self.active, self._words = active, words
        self.redraw()

    def draw(self) -> Iterator[Text]:
        line = Text()
        for number, (name, title) in enumerate(self._titles.items(), 1):
            style = Style.parse("bold reverse" if name == self.active else "none")
            line.append(
                f" {number} {title} ", style + Style(meta={"@click": f"app.show('{name}')"})
            )
        if self._words:
            line += styles.text(f"  /{self._words}", styles.WARNING)
        yield line
