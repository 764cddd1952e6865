"""The whole analysis, stage by stage. Each stage returns a value of its own, and changes nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from tidlperf.analysis import validity
from tidlperf.analysis.call.arm import arm_nodes
from tidlperf.analysis.call.parts import call_warnings
from tidlperf.analysis.figures import work_out_figures
from tidlperf.analysis.findings import find
from tidlperf.analysis.findings.referral import without_referral
from tidlperf.analysis.inputs import Inputs
from tidlperf.analysis.joining import Place, join, places_of
from tidlperf.analysis.layers.ranking import yardstick_warnings
from tidlperf.analysis.measure.pairing import known_model
from tidlperf.analysis.measure.stage import time_layers
from tidlperf.analysis.measure.timings import Timings
from tidlperf.analysis.plan import budget_with_plan
from tidlperf.analysis.sections.choice import Choice
from tidlperf.analysis.sections.dividing import divide, with_outlines
from tidlperf.analysis.sections.sent import outlines_as_sent
from tidlperf.model.types import Model
from tidlperf.result.notice import Notice, ordered
from tidlperf.result.types import Figures, Result
from tidlperf.result.warnings import Warn, notice
from tidlperf.sorting.sort import sort_tables
from tidlperf.version import __version__


class Analysis(Struct, frozen=True):
    result: Result
    networks: list[Timings]  # which table is whose, for a ticket


def analyze(inputs: Inputs, choice: Choice | None = None, *, table_required: bool = True) -> Analysis:
    options = inputs.options
    options.check()
    known = [known_model(model, one_of_several=len(inputs.models) > 1) for model in inputs.models]
    sorting = sort_tables(inputs.logs, list(filter(None, known)), options.split or (), sent=inputs.sent is not None)
    measurement = time_layers(inputs, sorting, table_required=table_required)
    networks, input_warnings = measurement.networks, measurement.warnings
    profile, wall_ms = (inputs.profile, options.wall_ms) if len(networks) == 1 else (None, None)
    each = [work_out_figures(timings, profile, wall_ms) for timings in networks]
    places = places_of(each)
    joined = join(each, [timings.group for timings in networks], [log.source for log in inputs.logs])
    figures = divide(joined, choice) if choice else with_outlines(joined, outlines_as_sent(joined, inputs.sent or ()))
    warnings = [list(_warnings(*own)) for own in zip(networks, each, places, strict=True)]
    findings = find(each, [timings.model for timings in networks], places, one_log=len(inputs.logs) == 1)
    if inputs.sent is not None:
        findings = tuple(map(without_referral, findings))
    if inputs.question and inputs.question.sdk:
        figures = replace(figures, environment=replace(figures.environment, sdk=inputs.question.sdk))
    result = Result(
        **asdict(figures),
        warnings=ordered([*_by_network(warnings, networks), *input_warnings, *_call_inputs(inputs, len(networks))]),
        findings=findings,
        budget=budget_with_plan(figures, findings, options.budget_ms) if options.budget_ms else None,
        question=inputs.question,
        tool_version=__version__,
    )
    return Analysis(result, networks)


def _warnings(timings: Timings, figures: Figures, place: Place) -> Iterator[Notice]:
    yield from timings.target.warnings
    for problem in timings.model.problems:
        yield notice(Warn.ARTIFACT_UNREADABLE, problem.file, error=problem.cause)
    if failed := timings.model.setting("planning_failed"):
        yield notice(Warn.COMPILE_FAILED, failed.file)
    yield from _compile_log_against_artifacts(timings.model, len(arm_nodes(timings.model.partition, None, [])))
    if misfits := timings.model.onnx_misfits:
        yield notice(Warn.ONNX_DIFFERS, count=len(misfits), first=misfits[0])
    yield from timings.warnings
    yield from yardstick_warnings(figures, place.label)
    yield from call_warnings(figures.call)


def _compile_log_against_artifacts(model: Model, listed: int) -> Iterator[Notice]:
    counts, partition = model.setting("total_nodes"), model.partition
    logged = (model.number("total_nodes") or 0) - (model.number("offloaded_nodes") or 0)
    if counts and partition.offloaded is not None and (partition.nodes or partition.node_count) and logged != listed:
        yield notice(Warn.COMPILE_LOG_DIFFERS, counts.file, logged=logged, listed=listed)


def _by_network(warnings: Sequence[list[Notice]], networks: Sequence[Timings]) -> Iterator[Notice]:
    """Each with its network's name, but for those that several have alike, such as a guess about their run."""
    holders = Counter((item.message, item.file, item.line) for own in warnings for item in ordered(own))
    for own, timings in zip(warnings, networks, strict=True):
        for item in own:
            its_own = len(networks) > 1 and holders[item.message, item.file, item.line] == 1
            yield replace(item, network=timings.name) if its_own else item
    if len(networks) > 1:
        apart = len({timings.group for timings in networks if timings.measured}) > 1
        yield notice(Warn.SEVERAL_NETWORKS_APART if apart else Warn.SEVERAL_NETWORKS, count=len(networks))


def _call_inputs(inputs: Inputs, networks: int) -> Iterator[Notice]:
    if networks > 1 and (inputs.profile or inputs.options.wall_ms):
        yield notice(Warn.CALL_UNUSED)
    elif inputs.profile and validity.nothing_offloaded(inputs.profile):
        yield notice(Warn.NOT_OFFLOADED_PROFILE, inputs.profile.source.name)
