"""The first view: what the transitions cost, and a panel for each thing that one can ask next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.widgets import Static

from callfold.ui.display.text import counted, duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.choices import Choice
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.data.summary import Summary
from callfold.ui.tui.styles import text, unwrapped
from callfold.ui.tui.views.view import Box, View
from callfold.ui.tui.widgets import request_table, site_table, suggestion_text
from callfold.ui.tui.widgets.cursor_table import TableCell, share_cell
from callfold.ui.tui.widgets.panel_table import PanelTable


class Overview(View):
    BINDINGS: ClassVar = [Binding("tab", "app.focus_next", "Next panel", key_display="⇥")]
    DEFAULT_CSS = """
    Overview > Static { height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Overview > Box > PanelTable { height: 1fr; }
    Overview > Box > PanelTable:first-child { height: 1.5fr; }
    """

    @dataclass
    class Chosen(Message):
        """The user has picked a suggestion, to see it in the view of suggestions."""

        choice: Choice

    def __init__(self, findings: Findings) -> None:
        super().__init__(id="overview")
        self._findings = findings
        self._requests, self._sites, self._choices, self._patterns = (
            PanelTable() for _ in range(4)
        )

    def compose(self) -> ComposeResult:
        yield Static(Group(*_totals(self._findings.summary)))
        yield Box(self._requests, self._choices, self._sites, self._patterns)

    def on_mount(self) -> None:
        findings, summary = self._findings, self._findings.summary
        requests = request_table.rows(summary.requests, summary.transitions)
        self._requests.fill(("Requests", *request_table.TITLES), requests, 0)
        sites = site_table.rows(findings.call_sites, findings)
        self._sites.fill(("Call sites", *site_table.TITLES), sites, 0)
        self.show_findings()

    def show_findings(self) -> None:
        findings, cost = self._findings, self._findings.summary.cost_ns
        choices = [_choice_cells(choice, findings) for choice in findings.choices.ranked]
        titles = (_title_of_choices(findings), "predicted>", "of the cost")
        _fill(self._choices, titles, choices, findings.why_no_choices)
        patterns = [
            [TableCell(p.title), TableCell(f"{p.transitions:,}"), share_cell(p.wasted_ns, cost)]
            for p in findings.patterns
        ]
        titles = ("Patterns", "transitions>", "may waste")
        _fill(self._patterns, titles, patterns, findings.why_no_patterns)

    def place(self) -> RowPlace | None:
        findings, requests = self._findings, self._findings.summary.requests
        if self._requests.has_focus and self._requests.cursor_row < len(requests):
            return findings.place_of_request(requests[self._requests.cursor_row])
        if self._sites.has_focus:
            return findings.call_sites[self._sites.cursor_row]
        if self._patterns.has_focus and findings.patterns:
            return findings.place_of_pattern(findings.patterns[self._patterns.cursor_row])
        return None

    def action_open(self) -> None:
        if self._choices.has_focus and (ranked := self._findings.choices.ranked):
            self.post_message(self.Chosen(ranked[self._choices.cursor_row]))
        else:
            super().action_open()


def _totals(summary: Summary) -> Iterator[RenderableType]:
    yield unwrapped(text(f"Predicted cost: {summary.cost}", "bold"))
    made = f"{counted(summary.transitions, 'transition')} on {counted(summary.threads, 'thread')}"
    program = styles.clipped(
        f" of {' '.join(summary.command)}" if summary.command else "", 400, "dim"
    )
    yield unwrapped(text(made) + program)
    yield unwrapped(text(f"Backend: {summary.backend}", "dim"))
    yield unwrapped(text(f"Model:   {summary.cost_model}", "dim"))
    yield from (text(caveat, styles.WARNING) for caveat in summary.caveats)


def _fill(
    table: PanelTable, titles: Sequence[str], rows: list[list[TableCell]], why_empty: str
) -> None:
    if rows:
        table.fill(titles, rows, table.cursor_row)
    else:
        table.fill(titles[:1], [[TableCell(why_empty, "dim")]], 0)


def _title_of_choices(findings: Findings) -> str:
    if findings.why_provisional:
        return "Suggestions that need no source"
    warnings = findings.choices.warnings
    return (
        f"Suggestions, with {counted(len(warnings), 'warning')} (w)" if warnings else "Suggestions"
    )


def _choice_cells(choice: Choice, findings: Findings) -> list[TableCell]:
    remark = "  needs your approval" if choice.needs_approval and not choice.enabled else ""
    return [
        suggestion_text.where(choice)._replace(lead=f"{choice.id}. {choice.kind} ", remark=remark),
        TableCell(duration(choice.predicted_ns)),
        share_cell(choice.predicted_ns, findings.choices.cost_ns)._replace(style=styles.GOOD),
    ]
