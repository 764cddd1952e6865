"""Whether a `result.yaml` is of the build that ran. TI's tools leave it in place, so it may be an earlier build's."""

from msgspec.structs import replace

from tidlperf.analysis.call_bounds import on_any_clock
from tidlperf.model import config
from tidlperf.model.evaluation import Evaluation, evaluation_in
from tidlperf.model.options import options_in
from tidlperf.model.types import Model, Problem
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.network import Profile
from tidlperf.profile.types import MEDIAN_SLACK
from tidlperf.socs import find_soc

# A run on a board repeats the options from its own settings, so only those that make another network are checked.
_NETWORK_OPTIONS = (
    "tensor_bits",
    "advanced_options:inference_mode",
    "advanced_options:high_resolution_optimization",
    config.OUTPUTS_IN_16_BITS,
    config.WEIGHTS_IN_16_BITS,
)
# How far the C7x's time in a trace may be from the file's. The file's has more room to be the longer, since it
# includes the first frame and the signalling. All three were set by reasoning.
_MOST_SLOWER = 1.1  # the trace's time, as a multiple of the file's
_MOST_FASTER = 1.25  # the file's time, as a multiple of the trace's
_SIGNALLING_MS = 0.5


def without_stale_result(model: Model) -> Model:
    """The model, with its result.yaml dropped if that file's compile options contradict those of the other files."""
    if not (evaluation := evaluation_in(model.settings)):
        return model
    other_settings = tuple(setting for setting in model.settings if setting.file != evaluation.file)
    in_result = options_in([setting for setting in model.settings if setting.file == evaluation.file]).values
    in_others = options_in(other_settings).values
    for name in _NETWORK_OPTIONS:
        if in_result.get(name) is not None and in_others.get(name) not in (None, in_result[name]):
            problem = Problem(
                evaluation.file, f"its {name} differs from the other files', so it comes from another build"
            )
            return replace(model, settings=other_settings, problems=(*model.problems, problem))
    return model


def result_yaml_warning(evaluation: Evaluation, profile: Profile) -> Notice | None:
    """The warning that result.yaml's figures (`evaluation`) contradict this run's SoC or its trace, if they do."""
    board = find_soc(evaluation.board)
    if board and profile.soc and board.name not in profile.soc.candidates:
        return notice(Warn.RESULT_OF_OTHER_SOC, evaluation.file, board=board.name, soc=profile.soc.name)
    total = profile.totals.get("network") or profile.totals.get("layers")
    if not (total and profile.origin.measured):
        return None
    # The least and the most that the C7x can have taken in this run. Untimed work on Arm has no part in that.
    traced = on_any_clock(profile, total).widened_by(doubt for doubt in total.doubts if doubt != "arm-untimed")
    call_ms = evaluation.call_ms
    c7x_ms = evaluation.c7x_ms
    # The whole call cannot be shorter than its part on the C7x.
    if call_ms and traced.low > call_ms * (1 + MEDIAN_SLACK):
        return notice(Warn.RESULT_DIFFERS, evaluation.file, what="whole call", stated_ms=call_ms, traced_ms=total.ms)
    if c7x_ms and (traced.low > c7x_ms * _MOST_SLOWER or c7x_ms > traced.high * _MOST_FASTER + _SIGNALLING_MS):
        return notice(Warn.RESULT_DIFFERS, evaluation.file, what="C7x", stated_ms=c7x_ms, traced_ms=total.ms)
    return None


def can_use_result_yaml(profile: Profile) -> bool:
    """Whether result.yaml's times may stand for this run's: not if it failed, timed nothing or lacks a subgraph."""
    conditions = profile.conditions
    return bool(profile.subgraphs) and not (
        profile.diagnosis or conditions.last_run_failed or conditions.omits_a_subgraph
    )
