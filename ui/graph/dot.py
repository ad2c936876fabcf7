"""What the drawings share: the styles of nodes, the escaping of labels, and running Graphviz."""

import graphviz

from callfold.errors import CallfoldError
from callfold.ui.display.text import plain

FORMATS = ("dot", "svg", "png")
# Each kind of node has its own shape, so that a drawing can be read without colour.
NODE_STYLES = {
    "function": {"shape": "box", "style": "rounded"},
    "ecall": {"shape": "box", "style": "filled,bold", "fillcolor": "#dbe9f6"},
    "ocall": {"shape": "parallelogram", "style": "filled,bold", "fillcolor": "#fde8cf"},
    "test": {"shape": "hexagon"},
    "store": {"shape": "cylinder"},
}
_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
_LONGEST_LINE = 60


class NoGraphvizError(CallfoldError):
    """Graphviz's `dot` is not installed."""


def new_graph(title: str, **attributes: str) -> graphviz.Digraph:
    return graphviz.Digraph(
        graph_attr={**_FONT, "label": title, "labelloc": "t", "compound": "true", **attributes},
        node_attr={**_FONT, "margin": "0.1,0.05", "height": "0.3"},
        edge_attr={**_FONT, "fontsize": "10", "arrowsize": "0.7"},
    )


def heat(share: float) -> tuple[str, str]:
    """Returns the colours of a fill and of a line, from grey for no share to red for all of it.

    The fill stays light enough for black text.
    """
    warmth = min(1.25 * share**0.5, 1)
    hue = 0.13 * (1 - warmth)
    return f"{hue:.3f} {0.62 * warmth:.3f} 1", f"{hue:.3f} {warmth:.3f} {0.5 + 0.25 * warmth:.3f}"


def label(*lines: str, longest: int = _LONGEST_LINE) -> str:
    """Joins lines into a label that Graphviz shows literally, and shortens the long ones.

    Nothing in the text is read as a DOT escape, an HTML entity or an HTML label.
    """
    short = (line if len(line) <= longest else f"{line[: longest - 1]}…" for line in lines if line)
    escaped = (plain(line).replace("\\", "\\\\").replace("&", "&amp;") for line in short)
    return str(graphviz.nohtml("\\n".join(escaped)).replace("<", "&lt;"))


def rendered(graph: graphviz.Digraph, form: str) -> bytes:
    if form == "dot":
        return bytes(graph.source.encode())
    try:
        return bytes(graph.pipe(format=form, quiet=True))
    except graphviz.ExecutableNotFound as error:
        raise NoGraphvizError(
            f"{form.upper()} needs Graphviz's `dot`: install it (apt-get install graphviz), "
            "or write a .dot file"
        ) from error
    except graphviz.CalledProcessError as error:
        raise CallfoldError(f"dot failed: {error.stderr.decode(errors='replace')}") from error
