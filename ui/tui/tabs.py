"""The browser's top line: its views, and the search that is kept."""

from collections.abc import Iterator, Mapping

from rich.style import Style
from rich.text import Text

from callfold.ui.tui import look
from callfold.ui.tui.lines import Lines


class Tabs(Lines):
    DEFAULT_CSS = "Tabs { height: 1; background: $panel; link-style: none; }"

    def __init__(self, titles: Mapping[str, str]) -> None:
        super().__init__()
        self._titles, self.active, self._words = titles, next(iter(titles)), ""
        self.auto_links = False  # or Textual would give each tab one style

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
        yield line + look.text(f"  /{self._words}" * bool(self._words), look.WARNING)
