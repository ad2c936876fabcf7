"""The choice of a cost model, for the commands that predict times."""

import click

from callfold.analyzer.costs import PROFILES, Costs
from callfold.errors import CallfoldError
from callfold.toolchain import load_calibration


def _costs(_context: click.Context, _option: click.Parameter, profile: str) -> Costs:
    if profile in PROFILES:
        return PROFILES[profile]
    kept = load_calibration()
    if not kept:
        raise CallfoldError("this backend is not calibrated here: run `callfold calibrate`")
    if profile == "calibrated":
        return Costs.calibrated(kept.backend, kept.warm)
    return Costs.calibrated(f"{kept.backend}; cold cache", kept.cold)


profile_option = click.option(
    "--profile",
    "costs",
    type=click.Choice([*PROFILES, "calibrated", "calibrated-cold"]),
    default="published",
    show_default=True,
    callback=_costs,
    help="Predict times from a study's hardware costs, or from `callfold calibrate`.",
)
