"""The keys that several widgets share, and the browser's help page."""

from textual.binding import Binding, BindingType

# `priority` makes the search field take the focus before the next key is routed to a widget.
SEARCH = Binding("slash", "app.search", "Search", priority=True)

BROWSER_KEYS = {
    "From a trace to a patch": {
        "5  Space  r  e": "Go to the suggestions, choose, measure, export the patch",
    },
    "Everywhere": {
        "1 to 6  [ ]": "Go to a view; to the one before or after",
        "arrows  hjkl": "Move; g and G to the ends, ^U and ^D by a page",
        "Tab": "Go to the next panel, to scroll it",
        "/": "Search by name; Enter keeps the search",
        "Esc": "Clear the search, or else as X",
        "X": "Cancel the work under way",
        "w": "Show the warnings, and what was declined",
        "R": "Start cancelled or failed work again",
        "t  ?  q": "Light or dark; this page; quit",
    },
    "Calls": {"s  S": "Sort by the next column; reverse. Or click a title"},
    "Call graph": {
        "b": "Bottom-up or top-down; the numbers are transitions",
        "l h  Space": "Open and close a branch",
    },
    "Timeline": {
        "h l  j k": "Select the call before or after; another lane. Or click",
        "+ -  H L": "Zoom, also by the wheel; pan",
        "Enter  0": "Zoom to the selection, then into its loop; show it all",
        "f  n": "Fold or unfold the loops; the search's next match",
    },
    "Suggestions": {
        "Space  a": "Turn this one on or off; all that are listed",
        "v": "Vouch for what this one needs, one assumption at a time",
        "r": "Replay those that are on: check them, and measure",
        "e  d": "Make the patch for those that are on; for this one alone",
        "s": "Save the plan",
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
