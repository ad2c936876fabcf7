"""The keys that several widgets share, and the browser's help page."""

from textual.binding import Binding, BindingType

# `priority` makes the search field take the focus before the next key is routed to a widget.
SEARCH = Binding("slash", "app.search", "Search", priority=True)

BROWSER_KEYS = {
    "From a trace to a patch": {
        "3  Enter  Enter": "Go to the heaviest call, its source, its suggestion",
        "Space  r  e": "Choose it, replay the plan, export the patch",
    },
    "Everywhere": {
        "1 to 6  [ ]": "Go to a view; to the one before or after",
        "arrows  hjkl": "Move; g and G to the ends, ^U and ^D by a page",
        "Enter": "Show the row's source, patterns and suggestions",
        "Tab": "Go to the next panel",
        "/": "Search by name; Enter keeps the search",
        "Esc": "Clear the search, or else as X",
        "X": "Cancel the work that the bar shows",
        "w": "Show the warnings, and what was declined",
        "R": "Start cancelled or failed work again",
        "t  ?  q": "Light or dark; this page; quit",
    },
    "Calls": {"s  S": "Sort by the next column; reverse. Or click a title"},
    "Call graph": {
        "f  s": "Show it as a flame graph; as a list of call sites",
        "b  r": "Bottom-up or top-down; unfold or fold recursion",
        "l h  Space": "Open and close a branch of the tree",
        "+ -  0": "Zoom the flame graph to the selection, out, to all",
    },
    "Timeline": {
        "h l  j k": "Select the call before or after; another lane. Or click",
        "+ -  H L": "Zoom, also by the wheel; pan",
        "z  0": "Zoom to the selection, then into its loop; show it all",
        "f  n": "Fold or unfold the loops; the search's next match",
    },
    "Suggestions": {
        "Space": "Turn this one on or off; it asks if it needs your approval",
        "a": "Turn all off, or all on that need no approval",
        "v": "Vouch for what this one needs, one assumption at a time",
        "r  m": "Replay those that are on; time this one alone",
        "e  d": "Make the patch for those that are on; for this one alone",
        "s": "Save the plan",
    },
    "A row's source": {
        "h l": "Go to the caller's line; to the callee's",
        "Enter  c": "Go to the suggestion; to the call graph",
    },
    "A patch": {
        "Enter  y": "Write it to a file; copy it",
        "v": "Vouch for what it needs, and make it again",
    },
}

_MOVES = ("j,down", "k,up", "g,home", "G,end", "ctrl+d,pagedown", "ctrl+u,pageup")


def vi_keys(down: str, up: str, top: str, bottom: str, *sideways: str) -> list[BindingType]:
    """Binds vi's keys and the arrows to these actions. `sideways` are those for left and right."""
    keys = (*_MOVES, "h,left", "l,right")
    actions = (down, up, top, bottom, "page_down", "page_up", *sideways)
    return [Binding(key, action, show=False) for key, action in zip(keys, actions, strict=False)]
