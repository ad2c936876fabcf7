"""The option `--profile`, which chooses the cost model of the commands that predict times."""

import click

from callfold.analyzer.metrics.costs import PROFILES, Costs
from callfold.errors import CallfoldError
from callfold.toolchain import load_calibration

_DEFAULT = "published"


def profile_words() -> list[str]:
    """Returns the running command's --profile, for a command that it advises to run next."""
    profile = click.get_current_context().meta[__name__]
    return [] if profile == _DEFAULT else ["--profile", profile]


def _costs(context: click.Context, _option: click.Parameter, profile: str) -> Costs:
    context.meta[__name__] = profile
    if profile in PROFILES:
        return PROFILES[profile]
    calibration = load_calibration()
    if not calibration:
        raise CallfoldError("this backend is not calibrated here: run `callfold calibrate`")
    if profile == "calibrated":
        return Costs.calibrated(calibration.backend, calibration.warm)
    return Costs.calibrated(f"{calibration.backend}; cold cache", calibration.cold)


profile_option = click.option(
    "--profile",
    "costs",
    type=click.Choice([*PROFILES, "calibrated", "calibrated-cold"]),
    default=_DEFAULT,
    show_default=True,
    callback=_costs,
    help="Predict times from a study's hardware costs, or from `callfold calibrate`.",
)
