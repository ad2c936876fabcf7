"""Lists the keys that are active. Textual's own footer mounts a widget for each, which is slow."""

from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from callfold.ui.tui.widgets.line_widgets import Lines


class Footer(Lines):
    DEFAULT_CSS = """
    Footer { dock: bottom; height: 1; padding: 0 1; background: $panel; link-style: none; }
    """

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def draw(self) -> Iterator[Text]:
        keys: dict[str, Text] = {}
        for _, binding, enabled, _ in self.screen.active_bindings.values():
            if binding.show and binding.action not in keys:
                key = (self.app.get_key_display(binding), "bold")
                style = "" if enabled else "dim"
                words = Text.assemble(key, f" {binding.description}", style=style)
                words.stylize(Style(meta={"@click": f"app.simulate_key({binding.key!r})"}))
                keys[binding.action] = words
        help_and_quit_last = sorted(keys, key=lambda action: action in ("help", "quit"))
        yield Text("  ").join(keys[action] for action in help_and_quit_last)
