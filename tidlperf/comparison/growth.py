"""How much each total grew between two runs, allowing for spikes and noise. The gate decides on these."""

import math
from statistics import median

from msgspec import Struct

from tidlperf.analysis.measure.medians import MAD_TO_DEVIATION
from tidlperf.comparison.significance import LEAST_TOTAL_CHANGE, can_be_significant, p_value
from tidlperf.comparison.totals import Total, shared_totals, totals_of
from tidlperf.comparison.types import TotalName
from tidlperf.result.types import Result

_FEWEST_FOR_A_MEDIAN = 8  # of fewer frames, half may be spikes
_SPIKE = 0.05
_NOISE_P, _NOISE_DEVIATIONS = 0.01, 3
_MEDIAN_ERROR = 1.2533  # for normal noise


class Growth(Struct, frozen=True):
    """Of one total. Its figures are fractions of the old side's."""

    name: TotalName
    observed: float
    could_be: float  # at most, given the noise
    is_noise: bool
    measured_alike: bool
    spikes_left_out: bool


def growths_between(before: Result, after: Result) -> list[Growth]:
    old, new = totals_of(before), totals_of(after)
    watched = shared_totals(old, new)
    if len(watched) > 1 and any(side.networks[0].conditions.multi_core for side in (before, after)):
        watched.remove("layers")
    return [_growth(name, old[name], new[name]) for name in watched]


def _growth(name: TotalName, old: Total, new: Total) -> Growth:
    """Noise needs enough frames, no sign in their ranks, and a growth within the old frames' robust spread."""
    of_medians, without_spikes = new.ms / old.ms - 1, _steady_ms(new) / _steady_ms(old) - 1
    spikes_left_out = without_spikes > of_medians + LEAST_TOTAL_CHANGE
    observed = without_spikes if spikes_left_out else of_medians
    error, is_noise = 0.0, False
    if can_be_significant(len(old.frames), len(new.frames), 1) and not spikes_left_out:
        centre = median(old.frames)
        deviation = MAD_TO_DEVIATION * median(abs(ms - centre) for ms in old.frames) / old.ms
        error = _MEDIAN_ERROR * deviation * math.sqrt(1 / len(old.frames) + 1 / len(new.frames))
        is_noise = observed <= _NOISE_DEVIATIONS * deviation and p_value(old.frames, new.frames) > _NOISE_P
    return Growth(name, observed, observed + 2 * error, is_noise, old.timers == new.timers, spikes_left_out)


def _steady_ms(total: Total) -> float:
    """A short capture's median without its spikes. Nothing makes a frame faster, so even the warm-up can show them."""
    fastest = min([*total.frames, total.first_frame_ms or total.ms])
    steady = [ms for ms in total.frames if ms <= fastest * (1 + _SPIKE)]
    if len(total.frames) >= _FEWEST_FOR_A_MEDIAN or len(steady) == len(total.frames) or fastest <= 0:
        return total.ms
    return median(steady or [fastest])


def may_be_a_warm_up(before: Result, after: Result, limit: float) -> bool:
    """Whether a lone old frame lies between the new side's usual frame and its first, and so may be either kind."""
    old, new = totals_of(before)["layers"], totals_of(after)["layers"]
    lone = all(subgraph.frames == 1 for subgraph in before.subgraphs)
    return lone and new.ms * (1 + _SPIKE) < old.ms < (new.first_frame_ms or 0) / (1 + limit)
