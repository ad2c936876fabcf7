"""Parses and formats amounts of memory."""

import re

import click

from callfold.analyzer.metrics.working_sets import DEFAULT_EPC_BYTES

_LEAST_BYTES = 256 << 10
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def size(n_bytes: int) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20)):
        if n_bytes >= scale:
            return f"{n_bytes / scale:.{2 if n_bytes < 10 * scale else 1}f} {unit}"
    return f"{n_bytes >> 10} KiB"


def parse_size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([KMG])i?)?B?", text, re.IGNORECASE)
    n_bytes = int(float(found[1]) * _UNITS[(found[2] or "").upper()]) if found else 0
    if not _LEAST_BYTES <= n_bytes < 1 << 62:
        raise click.BadParameter("give a size of at least 256K, such as 500M or 2G")
    return n_bytes


epc_option = click.option(
    "--epc",
    "epc_bytes",
    callback=parse_size,
    default=f"{DEFAULT_EPC_BYTES / (1 << 20):g}M",
    show_default=True,
    metavar="SIZE",
    help="The EPC size to set the working sets against.",
)
