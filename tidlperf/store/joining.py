"""Makes one report of several, for networks that were captured apart and are to share a board."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from tidlperf.analysis.analyze import shared_environment, shared_soc
from tidlperf.analysis.findings import in_table_order
from tidlperf.analysis.naming import distinct_names
from tidlperf.analysis.rework import on_one_known_clock
from tidlperf.errors import refusal
from tidlperf.profile.result import Result
from tidlperf.store.report import StoredReport, result_of, stored_report


def joined(results: Sequence[Result], labels: Sequence[str]) -> Result:
    """A lone network takes its report's label where its own name is not unique."""
    results = on_one_known_clock(results)
    names = _names(results, labels)
    profiles = [profile for result in results for profile in result.profiles]
    clocks_differ = len({result.clock.mhz for result in results}) > 1
    origins_differ = len({result.origin for result in results}) > 1
    if clocks_differ or origins_differ or not all(result.subgraphs for result in results):
        each = (f"{label} has {_contents(result)}" for label, result in zip(labels, results, strict=True))
        raise refusal(
            "clocks-differ" if clocks_differ else "invalid-trace",
            "These cannot share a board: {each:list}.",
            "Give runs that were measured at the same clock.",
            each=each,
        )
    if not shared_soc(profiles) and any(result.soc for result in results):
        socs = (
            f"{label} ran on {result.soc.name}" for label, result in zip(labels, results, strict=True) if result.soc
        )
        raise refusal(
            "invalid-trace", "These cannot share a board: {socs:list}.", "Give runs from the same SoC.", socs=socs
        )
    networks = accumulate((len(result.profiles) for result in results), initial=0)
    subgraphs = accumulate((len(result.subgraphs) for result in results), initial=0)
    parts = [
        _moved(stored_report(result), names[first : first + len(result.profiles)], first, first_subgraph)
        for result, first, first_subgraph in zip(results, networks, subgraphs, strict=False)
    ]
    lists = (
        "warnings",
        "findings",
        "experiments",
        "subgraphs",
        "networks",
        "combined",
        "sections",
        "by_type",
        "arm_nodes",
        "settings",
        "inputs",
    )
    whole = replace(
        parts[0],
        **{name: tuple(item for part in parts for item in getattr(part, name)) for name in lists},
        label=None,
        clock=next((result.clock for result in results if result.clock.source != "assumed"), results[0].clock),
        soc=shared_soc(profiles),
        environment=shared_environment(profiles, None),
        threads=None,
        application=None,
        question=None,
    )
    result = result_of(whole)
    return replace(result, findings=in_table_order([(item, item.max_saving_cycles or 0) for item in result.findings]))


def _contents(result: Result) -> str:
    if not result.subgraphs:
        kind = "no table"
    elif result.origin.measured:
        kind = "measurements"
    else:
        kind = "estimates"
    return f"{kind} at {result.clock.mhz:g} MHz"


def _names(results: Sequence[Result], labels: Sequence[str]) -> list[str]:
    counts = Counter(profile.name for result in results for profile in result.profiles)
    names = []
    for result, label in zip(results, labels, strict=True):
        if result.only and counts[result.only.name] > 1:
            names.append(result.label or label)
        else:
            names += [profile.name for profile in result.profiles]
    return distinct_names(names)


def _moved(part: StoredReport, names: Sequence[str], first_network: int, first_subgraph: int) -> StoredReport:
    """The report, with the numbers that its networks and subgraphs have in the whole."""
    renamed: dict[str | None, str] = {network.name: name for network, name in zip(part.networks, names, strict=True)}
    lone = names[0] if len(names) == 1 else None

    def moved(item: Any) -> Any:
        if hasattr(item, "layer_subgraphs"):
            item = replace(item, layer_subgraphs=tuple(index + first_subgraph for index in item.layer_subgraphs))
        return item if item.network is None else replace(item, network=item.network + first_network)

    return replace(
        part,
        **{
            name: tuple(map(moved, getattr(part, name)))
            for name in ("findings", "experiments", "subgraphs", "sections", "by_type", "arm_nodes")
        },
        networks=tuple(replace(network, name=name) for network, name in zip(part.networks, names, strict=True)),
        warnings=tuple(replace(item, network=renamed.get(item.network, lone)) for item in part.warnings),
        combined=tuple(
            replace(turns, networks=tuple(n + first_network for n in turns.networks)) for turns in part.combined
        ),
    )
