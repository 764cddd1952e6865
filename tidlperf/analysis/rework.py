"""Works a finished result out again, for what it had only assumed: its clock, its SoC, or the rest of its call."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidlperf.analysis.analyze import OF_A_PROFILE, by_network, profile_warnings, shared_soc
from tidlperf.analysis.call import divided_again
from tidlperf.analysis.findings import with_advice
from tidlperf.analysis.hardware import Target, identify
from tidlperf.analysis.layers import Place, with_layers
from tidlperf.analysis.options import Options
from tidlperf.analysis.plan import with_budget
from tidlperf.analysis.reconcile import at_other_clock
from tidlperf.analysis.sections.dividing import with_outline
from tidlperf.analysis.sections.outline import outline_of
from tidlperf.analysis.timing import unmeasured_subgraphs
from tidlperf.analysis.turn import is_one_turn
from tidlperf.files import Input
from tidlperf.model.config import PREQUANTIZED
from tidlperf.model.types import Model, ModelLayer, ModelSubgraph, Partition, Setting, Suggestion
from tidlperf.notices import Notice, Warn, notice, ordered
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import FLOORS, Clock, Subgraph, TimedSubgraph
from tidlperf.records import recast


def with_options(result: Result, options: Options) -> tuple[Result, set[str]]:
    """A stored result with the options that it can still take; and their names, with those that it already meets."""
    given = identify(options, None, _model_of(result.only, result) if result.only else Model())
    clock, soc, taken = result.clock, result.soc, set()
    if (
        options.soc
        and given.soc
        and (soc is None or given.soc.candidates[0] in soc.candidates or clock.source == "assumed")
    ):
        soc = soc if soc and soc.candidates == given.soc.candidates else given.soc
        taken.add("soc")
    if (options.clock_mhz or taken) and clock.source == "assumed":
        clock = given.clock
    if options.clock_mhz == clock.mhz:
        taken.add("clock_mhz")
    if options.wall_ms and is_one_turn(result) and result.turn_ms in (None, options.wall_ms):
        result = with_budget(replace(result, turn_ms=options.wall_ms), result.goal)
        taken.add("wall_ms")
    only = result.only
    stored_wall = only.call.wall_ms if only and only.call and not only.call_is_from_result else None
    wall_ms = options.wall_ms if only and not stored_wall else None
    if wall_ms or (stored_wall and stored_wall == options.wall_ms):
        taken.add("wall_ms")
    if (clock, soc, wall_ms) == (result.clock, result.soc, None):
        return result, taken
    conflicts = [item for item in given.warnings if item.code == "soc-conflict" and "soc" in taken]
    return _reworked(result, Target(clock, soc, conflicts), wall_ms), taken


def on_one_known_clock(results: Sequence[Result]) -> list[Result]:
    """Runs of one network lend their clock to those that only assume one, if all that know theirs agree.

    An assumed clock is no evidence of a different one, and would show an AM62A's equal cycles as 18% apart.
    """
    known = {result.clock.mhz for result in results if result.clock.source != "assumed"}
    if len(known) != 1:
        return list(results)
    (mhz,) = known
    borrowed = [notice(Warn.CLOCK_BORROWED, mhz=mhz)]
    return [
        result
        if result.clock.mhz == mhz
        else _reworked(result, Target(Clock(mhz, "assumed"), result.soc, borrowed), None)
        for result in results
    ]


def as_floors(profile: Profile, result: Result) -> Profile:
    """As if its artifacts had no estimate for each layer, so that none is ever set beside another build's floor."""
    if not profile.origin.has_times:
        return profile
    return _on_target(replace(profile, origin=FLOORS), result, Target(profile.clock, profile.soc, []))


def _reworked(result: Result, target: Target, wall_ms: float | None) -> Result:
    profiles = [_on_target(profile, result, target) for profile in result.profiles]
    profiles = [replace(profile, call=divided_again(profile, wall_ms)) for profile in profiles]
    outdated = {entry.value.code for entry in OF_A_PROFILE}
    kept = [
        _at_clock(item, result.clock.mhz / target.clock.mhz) for item in result.warnings if item.code not in outdated
    ]
    anew = by_network([list(profile_warnings(profile)) for profile in profiles], profiles)
    reworked = replace(
        result, profiles=tuple(profiles), soc=shared_soc(profiles), warnings=ordered([*kept, *anew, *target.warnings])
    )
    reworked = _advised_again(reworked)
    return with_budget(reworked, result.goal)


def _on_target(profile: Profile, result: Result, target: Target) -> Profile:
    model, soc = _model_of(profile, result), target.soc or profile.soc
    target = replace(target, soc=soc)
    timed: list[TimedSubgraph] = [
        at_other_clock(subgraph, profile.clock.mhz, target.clock.mhz) for subgraph in profile.subgraphs
    ]
    if not profile.origin.has_times:
        timed = unmeasured_subgraphs(replace(model, subgraphs=tuple(map(_compiled, profile.subgraphs))), FLOORS, target)
    place = Place(profile.number, profile.subgraphs[0].index if profile.subgraphs else 0, len(result.subgraphs) > 1)
    rates = target.rates(profile.origin, model, multi_core=profile.conditions.multi_core)
    moved = with_layers(replace(profile, clock=target.clock, soc=soc), timed, place, model, rates)
    return with_outline(moved, outline_of(profile))


def _compiled(subgraph: Subgraph) -> ModelSubgraph:
    return ModelSubgraph(
        subgraph.name, tuple(recast(layer, ModelLayer, estimate=None) for layer in subgraph.placed_layers)
    )


def _at_clock(item: Notice, scale: float) -> Notice:
    """A step in the timing is the one warning on the log that speaks in ms."""
    before_ms, after_ms = item.evidence.get("before_ms"), item.evidence.get("after_ms")
    if item.code != Warn.TIMING_STEP.value.code or not (isinstance(before_ms, float) and isinstance(after_ms, float)):
        return item
    subgraph = item.evidence.get("subgraph")
    step = notice(
        Warn.TIMING_STEP,
        item.file,
        item.line,
        subgraph=subgraph,
        before_ms=before_ms * scale,
        after_ms=after_ms * scale,
    )
    return replace(step, network=item.network)


def _advised_again(result: Result) -> Result:
    """Findings speak in ms too, and some need the SoC."""
    return with_advice(result, [_model_of(profile, result) for profile in result.profiles], in_ticket=False)


def _onnx_file_of(profile: Profile, result: Result) -> tuple[Input, ...]:
    """A result lists its files in the order of its networks."""
    files = [file for file in result.inputs if file.kind == "onnx"]
    if result.only or (len(files) == 1 and profile.onnx):
        return tuple(files)
    owners = [other.number for other in result.profiles if other.onnx]
    if profile.number in owners and len(owners) == len(files):
        return (files[owners.index(profile.number)],)
    return ()


def _model_of(profile: Profile, result: Result) -> Model:
    """What the result still shows of one network's artifacts."""
    by_key = {layer.key: layer for layer in profile.layers}
    suggested = (
        Suggestion(by_key[key].type or "", f"{by_key[key].name} {' / '.join(map(str, texts))}")
        for finding in result.findings
        if isinstance(texts := finding.evidence.get("suggestions"), tuple)
        for key in finding.keys
        if key in by_key
    )
    partitioned = result.only and any(file.kind == "allowed" for file in result.inputs)
    partition = Partition(offloaded=((),) * len(result.subgraphs)) if partitioned else Partition()
    settings = profile.settings or (result.settings if result.only else ())
    if any(
        finding.network == profile.number and finding.evidence.get("model_form") == "QDQ" for finding in result.findings
    ):
        settings = (*settings, Setting("compile", PREQUANTIZED, "1", ""))
    return Model(
        settings=settings,
        inputs=_onnx_file_of(profile, result),
        suggestions=tuple(suggested),
        partition=partition,
        layer_source=profile.conditions.layer_source,
    )
