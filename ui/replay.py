"""callfold replay"""

import hashlib
from dataclasses import replace
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.hotcall import replay as replayer
from callfold.hotcall.replay import Replay, Variant
from callfold.store import Call, Plan, Trace, read_plan, read_trace
from callfold.ui.options import PATH, json_option, note, print_json
from callfold.ui.output import say, table
from callfold.ui.text import counted, duration

_SECONDS = click.FloatRange(0, 1e9)


@click.command(epilog="Example: callfold replay trace.db plan.toml --only 1 --only 3")
@click.argument("trace_file", metavar="TRACE", type=PATH)
@click.argument("plan_file", metavar="PLAN", type=PATH)
@click.option("--only", type=int, multiple=True, metavar="ID", help="Replay just this suggestion.")
@click.option("--enabled", is_flag=True, help="Leave out the suggestions that are switched off.")
@click.option(
    "--from",
    "start",
    type=_SECONDS,
    default=0,
    metavar="SECONDS",
    help="Measure from this time in the trace.",
)
@click.option(
    "--to", "end", type=_SECONDS, default=1e9, metavar="SECONDS", help="Measure up to this time."
)
@click.option(
    "--rounds", type=click.IntRange(1), default=5, show_default=True, help="Runs of each variant."
)
@json_option
def replay(
    trace_file: Path,
    plan_file: Path,
    only: tuple[int, ...],
    enabled: bool,
    start: float,
    end: float,
    rounds: int,
    as_json: bool,
) -> None:
    """Check a plan's results on the real enclave, and measure its gain.

    This loads the enclave and the uRTS that the trace names, so it runs their code. The exit
    status is 1 if any variant's results differ from the plain replay's.
    """
    trace = read_trace(trace_file)
    layouts = [enclave.layout for enclave in trace.enclaves if enclave.layout]
    if not layouts:
        raise CallfoldError("replay needs the calls' arguments: record again with --edl")
    plan = _select(read_plan(plan_file, layouts), only, enabled=enabled)
    _warn_if_rebuilt(trace)
    window = (round(start * 1e9), round(end * 1e9))
    result = replayer.replay(trace, plan, rounds=rounds, window=window, note=note)
    if as_json:
        print_json(_as_json(result))
    else:
        show_replay(result)
    require_same_results(result)


def show_replay(result: Replay) -> None:
    plain = result.variants[0]

    def row(variant: Variant) -> list[str]:
        if variant.problem:
            return [variant.name, "", "", "", "", f"DIFFERENT: {variant.problem}"]
        counts = (f"{variant.median(figure):,}" for figure in ("transitions", "crossings"))
        speedup = _speedup(plain, variant)
        results = "same" if variant.folds else "nothing was folded"
        time = duration(variant.median("nanoseconds"))
        return [variant.name, *counts, time, f"{speedup:.1f}×" if speedup else "", results]

    if plain.runs:
        say(f"Backend: {plain.runs[0].backend}")
        say(f"Times are measured: the median of {counted(len(plain.runs), 'run')}, calls only.")
    say()
    table(
        ["variant", "transitions>", "crossings>", "time>", "gain>", "results"],
        map(row, result.variants),
    )
    say()
    say(f"Compared in every run: the results of {counted(result.calls, 'ECall')}.")
    if result.unstable:
        say(f"Not compared, since two plain replays differ on them: {_summary(result.unstable)}.")
    if result.unlike_trace:
        say(f"The plain replay differs from the recording in {_summary(result.unlike_trace)}.")


def require_same_results(result: Replay) -> None:
    if wrong := [variant.name for variant in result.variants if variant.problem]:
        raise CallfoldError(
            f"results differ in {' and '.join(map(repr, wrong))}, so the plan is wrong for this "
            "program; of several suggestions, --only ID finds the one"
        )


def _select(plan: Plan, only: tuple[int, ...], *, enabled: bool) -> Plan:
    if missing := set(only) - {suggestion.id for suggestion in plan.suggestions}:
        raise CallfoldError(f"the plan has no suggestion {min(missing)}")
    chosen = (
        s for s in plan.suggestions if (not only or s.id in only) and (s.enabled or not enabled)
    )
    return replace(plan, suggestions=tuple(chosen))


def _warn_if_rebuilt(trace: Trace) -> None:
    for path, digest in {(e.path, e.digest) for e in trace.enclaves if e.digest}:
        if Path(path).is_file() and hashlib.sha256(Path(path).read_bytes()).hexdigest() != digest:
            note(f"{path} has changed since it was recorded")


def _summary(calls: list[Call]) -> str:
    return f"{counted(len(calls), 'call')} of {', '.join(dict.fromkeys(c.name for c in calls))}"


def _speedup(plain: Variant, variant: Variant) -> float | None:
    if plain.problem or variant.problem or not variant.folds:
        return None
    return plain.median("nanoseconds") / max(variant.median("nanoseconds"), 1)


def _as_json(result: Replay) -> dict[str, object]:
    plain = result.variants[0]
    figures = {"transitions": "transitions", "crossings": "crossings", "measured_ns": "nanoseconds"}
    return {
        "backend": plain.runs[0].backend if plain.runs else None,
        "same_results": not any(variant.problem for variant in result.variants),
        "calls_compared": result.calls,
        "calls_unstable": len(result.unstable),
        "calls_unlike_trace": len(result.unlike_trace),
        "variants": [
            {
                "name": variant.name,
                "same_results": not variant.problem,
                "folds": variant.folds,
                "problem": variant.problem or None,
                **{k: None if variant.problem else variant.median(f) for k, f in figures.items()},
                "speedup": _speedup(plain, variant),
            }
            for variant in result.variants
        ],
    }
