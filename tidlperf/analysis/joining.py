"""Puts several runs' measurements together, for networks that were captured apart and are to share a board."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.analyze import shared_environment
from tidlperf.analysis.assumptions import with_known_clock_shared
from tidlperf.analysis.naming import distinct_names
from tidlperf.errors import input_error
from tidlperf.notices import Notice
from tidlperf.profile.network import MeasuredNetwork
from tidlperf.profile.result import Measurements, Round


def join_runs(runs: Sequence[Measurements], labels: Sequence[str]) -> Measurements:
    """The networks of all the runs in one set of measurements, as if they ran on one board. `labels` name the runs."""
    runs = with_known_clock_shared(runs)
    _require_one_board(runs, labels)
    clock = next((run.clock for run in runs if run.clock.source != "assumed"), runs[0].clock)
    soc = next((run.soc for run in runs if run.soc), None)
    names = iter(_network_names(runs, labels))  # each network takes the next
    networks: list[MeasuredNetwork] = []
    in_turns: list[Round] = []
    warnings: list[Notice] = []
    for run in runs:
        # The run's networks are numbered on from those of the earlier runs.
        first_number = len(networks)
        new_names = {network.name: next(names) for network in run.profiles}
        for network in run.profiles:
            networks.append(replace(network, name=new_names[network.name], clock=clock, soc=network.soc or soc))
        for turns in run.in_turns:
            in_turns.append(replace(turns, networks=tuple(first_number + number for number in turns.networks)))
        for warning in run.warnings:
            # A lone network's warnings did not name it, and among other networks they must.
            old_name = run.profiles[0].name if len(run.profiles) == 1 else warning.network
            warnings.append(replace(warning, network=new_names.get(old_name or "")))
    return Measurements(
        profiles=tuple(networks),
        in_turns=tuple(in_turns),
        warnings=tuple(warnings),
        environment=shared_environment(networks),
        settings=tuple(setting for run in runs for setting in run.settings),
        inputs=tuple(file for run in runs for file in run.inputs),
        redaction=runs[0].redaction,
        tool_version=runs[0].tool_version,
    )


def _require_one_board(runs: Sequence[Measurements], labels: Sequence[str]) -> None:
    """Refuses runs that differ in their clock, their SoC or the kind of their figures, or that have no layers."""
    clocks_differ = len({run.clock.mhz for run in runs}) > 1
    origins_differ = len({run.origin for run in runs}) > 1
    if clocks_differ or origins_differ or not all(run.profiles[0].subgraphs for run in runs):
        descriptions = (f"{label} has {_described(run)}" for label, run in zip(labels, runs, strict=True))
        raise input_error(
            "clocks-differ" if clocks_differ else "invalid-trace",
            "These cannot share a board: {each:list}.",
            "Give runs that were measured at the same clock.",
            each=descriptions,
        )
    if len({run.soc.candidates for run in runs if run.soc}) > 1:
        socs = (f"{label} ran on {run.soc.name}" for label, run in zip(labels, runs, strict=True) if run.soc)
        raise input_error(
            "invalid-trace", "These cannot share a board: {socs:list}.", "Give runs from the same SoC.", socs=socs
        )


def _described(run: Measurements) -> str:
    """What a run holds, in words such as `estimates at 850 MHz`."""
    if not run.profiles[0].subgraphs:
        kind = "no table"
    elif run.origin.measured:
        kind = "measurements"
    else:
        kind = "estimates"
    return f"{kind} at {run.clock.mhz:g} MHz"


def _network_names(runs: Sequence[Measurements], labels: Sequence[str]) -> list[str]:
    """A distinct name for each network of each run, in order.

    A run's only network is named after the run, if another network has the same name.
    """
    counts = Counter(network.name for run in runs for network in run.profiles)
    names = []
    for run, label in zip(runs, labels, strict=True):
        if len(run.profiles) == 1 and counts[run.profiles[0].name] > 1:
            names.append(run.label or label)
        else:
            names += [network.name for network in run.profiles]
    return distinct_names(names)
