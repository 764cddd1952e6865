"""What TI's benchmark measured of a build and wrote to `result.yaml`: its accuracy, and on a board its times.

The figures are stored as `Setting`s, so that they go wherever a model goes: into saved reports and tickets too.
"""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

from tidlperf.model.types import Setting

_CALL = "infer_time_invoke_ms"
_ON_C7X = "infer_time_subgraph_ms"
_TRAFFIC = "ddr_transfer_mb"
_BOARD = "measured_on"
BOARD_KEYS = (_CALL, _ON_C7X, _TRAFFIC, _BOARD)
_METRIC_KEY = re.compile(r"accuracy_(?!level$)([^\s%]{1,40})%?")
_LARGEST = 1e9
# TI's own metrics and their usual names. Of a task's several, the one that TI reports stands first.
METRIC_NAMES = {
    "top1": "top-1",
    "top5": "top-5",
    "mean_iou": "mIoU",
    "ap[.5:.95]": "AP",
    "ap50": "AP50",
    "delta_1": "delta-1",
    "ap_3d_moderate": "3D AP",
    "add(s)_p1": "ADD(-S)",
    "localization": "localization",
}
_AN_ERROR = re.compile(
    r"(?i)err|loss|dist|(?<![a-z])(?:r?mse|rmsle|mae|mape|epe|rel|absrel|nme|mpjpe|wer|cer)(?![a-z])"
)

Accuracy = dict[str, float]  # by metric


class Evaluation(Struct, frozen=True, kw_only=True):
    """Each time is a mean over all frames, the first included."""

    file: str
    accuracy: Accuracy
    board: str | None = None
    call_ms: float | None = None
    c7x_ms: float | None = None
    ddr_mb: float | None = None


def facts_in(result: Mapping[str, str], session: Mapping[str, str]) -> dict[str, str]:
    """The measured figures in a `result.yaml`, as the keys and values of settings.

    `result` has the entries under `result:`. `session` has all the file's entries, which say how the model was run.
    """
    if session.get("tidl_offload", "").lower() in ("false", "0"):  # the float model ran, and not this build
        return {}
    figures = {key: _number(text) for key, text in result.items() if metric_of(key)}
    # Only a board (`evm`) gives real times. With tracing on, a call's time would include printing its tables.
    has_real_times = session.get("target_machine", "").lower() == "evm" and session.get("debug_level", "0") == "0"
    if has_real_times:
        # A figure of 0 was not measured.
        figures |= {key: _number(result.get(key, "")) or None for key in (_CALL, _ON_C7X, _TRAFFIC)}
    facts = {key: f"{value:.6f}".rstrip("0").rstrip(".") for key, value in figures.items() if value is not None}
    if facts.keys() & BOARD_KEYS and session.get("target_device"):
        facts[_BOARD] = session["target_device"]
    return facts


def evaluation_in(settings: Sequence[Setting]) -> Evaluation | None:
    """The evaluation in the settings, or None. Only the last file with one counts, as files may be of two builds."""
    figure_settings = [setting for setting in settings if is_evaluation_key(setting.key)]
    if not figure_settings:
        return None
    file = figure_settings[-1].file
    stated = {setting.key: setting.value for setting in figure_settings if setting.file == file}
    figures = {}
    accuracy = {}
    for key, text in stated.items():
        number = _number(text)
        if number is None:  # such as the board's name
            continue
        figures[key] = number
        if metric := metric_of(key):
            accuracy[metric] = number
    return Evaluation(
        file=file,
        accuracy=accuracy,
        board=stated.get(_BOARD),
        call_ms=figures.get(_CALL),
        c7x_ms=figures.get(_ON_C7X),
        ddr_mb=figures.get(_TRAFFIC),
    )


def is_evaluation_key(key: str) -> bool:
    """Whether the setting's key is one of an evaluation: an accuracy, or a measurement on a board."""
    return key in BOARD_KEYS or metric_of(key) is not None


def metric_of(key: str) -> str | None:
    """The metric in an accuracy's key: `top1`, for `accuracy_top1%`. None for any other key."""
    match = _METRIC_KEY.fullmatch(key)
    return match[1] if match else None


def lower_is_better(metric: str) -> bool:
    """Whether the metric is an error or a loss. That is inferred from its name, since the file does not say."""
    return _AN_ERROR.search(metric) is not None


def sort_metrics(metrics: Sequence[str]) -> list[str]:
    """The metrics with TI's own first, in the order of `METRIC_NAMES`."""
    standard = [metric for metric in METRIC_NAMES if metric in metrics]
    others = [metric for metric in metrics if metric not in METRIC_NAMES]
    return standard + others


def _number(text: str) -> float | None:
    """The text as a figure. None if it is no number, or is negative or absurdly large."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if 0 <= number < _LARGEST else None
