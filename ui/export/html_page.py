"""Exports the report as one HTML page, which loads no other file and runs no script."""

import base64
from collections.abc import Sequence
from pathlib import Path

import graphviz
import jinja2

from callfold import __version__
from callfold.analyzer import Analysis
from callfold.analyzer.patterns.interface_hints import interface_hints
from callfold.store import Rewrite
from callfold.ui.display.memory_sizes import size
from callfold.ui.display.text import duration, plain
from callfold.ui.graph.before_and_after import gain, rewrite_drawing, rewrite_title
from callfold.ui.graph.call_graph import call_graph_drawing
from callfold.ui.graph.dot import NoGraphvizError, rendered
from callfold.ui.report.memory_figures import EXIT_COLUMNS, WORKING_SET_COLUMNS, memory_figures
from callfold.ui.report.pattern_section import evidence, figures, interface_parts, title


def html_report(analysis: Analysis, rewrites: Sequence[Rewrite], epc_bytes: int) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "time": lambda nanoseconds: "–" if nanoseconds is None else duration(nanoseconds),
        "size": size,
        "title": title,
        "figures": figures,
        "evidence": evidence,
        "parts": interface_parts,
        "rewrite_title": rewrite_title,
        "gain": gain,
    }
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        analysis=analysis,
        trace=analysis.trace,
        totals=analysis.totals,
        interfaces=list(interface_hints(analysis.trace)),
        call_graph=_image(call_graph_drawing(analysis)),
        suggestions=[(rewrite, _image(rewrite_drawing(rewrite))) for rewrite in rewrites],
        memory=memory_figures(analysis.trace, epc_bytes),
        working_set_columns=WORKING_SET_COLUMNS,
        exit_columns=EXIT_COLUMNS,
        version=__version__,
    )


def _image(drawing: graphviz.Digraph) -> str | None:
    """Returns the drawing as a data URL, or None if Graphviz is not installed.

    The URL is for an <img>, in which an SVG can neither run scripts nor load files.
    """
    try:
        return "data:image/svg+xml;base64," + base64.b64encode(rendered(drawing, "svg")).decode()
    except NoGraphvizError:
        return None
