"""The report as one page, which loads nothing and runs nothing."""

import base64
import shlex
from collections.abc import Sequence
from pathlib import Path

import graphviz
import jinja2

from callfold import __version__
from callfold.analyzer import Analysis
from callfold.analyzer.interface import interface_hints
from callfold.store import Rewrite
from callfold.ui.dot import NoGraphvizError, rendered
from callfold.ui.graph_calls import call_graph_drawing
from callfold.ui.graph_rewrites import gain, rewrite_drawing, rewrite_title
from callfold.ui.report_patterns import evidence, figures, interface_parts, title
from callfold.ui.text import duration, plain


def html_report(analysis: Analysis, rewrites: Sequence[Rewrite]) -> str:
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
        command=shlex.join(map(str, analysis.trace.command)),
        interfaces=list(interface_hints(analysis.trace)),
        call_graph=_image(call_graph_drawing(analysis)),
        suggestions=[(rewrite, _image(rewrite_drawing(rewrite))) for rewrite in rewrites],
        version=__version__,
    )


def _image(drawing: graphviz.Digraph) -> str | None:
    """In an <img>, an SVG can do nothing but be seen."""
    try:
        return "data:image/svg+xml;base64," + base64.b64encode(rendered(drawing, "svg")).decode()
    except NoGraphvizError:
        return None
