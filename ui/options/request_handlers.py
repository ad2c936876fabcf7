"""The option that names a program's request handlers."""

import click

request_option = click.option(
    "--request",
    "handlers",
    multiple=True,
    metavar="FUNCTION",
    help="Count each call of this function as a request.  [default: found from the stacks]",
)
