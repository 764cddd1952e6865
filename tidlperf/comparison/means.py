"""The change in a total's mean over every frame. A median does not move when under half of the frames get slower."""

import math

import numpy as np
from msgspec import Struct

from tidlperf.profile.network import Profile, TimeLevel
from tidlperf.profile.types import Subgraph
from tidlperf.trace.types import Array

_FEWEST_FRAMES = 4
_STANDARD_ERRORS = 2.58  # Welch's test, at about p = 0.01


class MeanChange(Struct, frozen=True):
    """The growth of a mean. Each side's slowest frame is left out, since one stray frame is no rise."""

    growth: float  # as a fraction of the older mean
    error: float  # its standard error

    @property
    def is_noise(self) -> bool:
        return self.growth <= _STANDARD_ERRORS * self.error


def mean_change(before: Profile, after: Profile, level: TimeLevel) -> MeanChange | None:
    """The growth of the mean time at one level. None where a side has too few frames."""
    old = _mean_and_variance(before, level)
    new = _mean_and_variance(after, level)
    if old is None or new is None:
        return None
    old_mean, old_variance = old
    new_mean, new_variance = new
    if not old_mean:
        return None
    return MeanChange(new_mean / old_mean - 1, math.sqrt(old_variance + new_variance) / old_mean)


def _mean_and_variance(profile: Profile, level: TimeLevel) -> tuple[float, float] | None:
    """The mean time of an inference in ms, and the variance of that mean. None with too few frames.

    Below the level of the call, an inference is the sum of its subgraphs, so their means and variances are added up.
    """
    if level == "call":
        parts = [np.array(profile.untraced_calls_ms)]
    else:
        parts = [
            _each_call_ms(profile, subgraph, level) * subgraph.calls_per_inference for subgraph in profile.subgraphs
        ]
    mean = variance = 0.0
    for part in parts:
        ms = np.sort(part)[:-1]  # without the slowest frame
        if len(ms) < _FEWEST_FRAMES:
            return None
        mean += float(ms.mean())
        variance += float(ms.var(ddof=1)) / len(ms)
    return mean, variance


def _each_call_ms(profile: Profile, subgraph: Subgraph, level: TimeLevel) -> Array:
    """The time of each of the subgraph's calls at this level, without the warm-up and the calls with no known time.

    The level "parts" is the network's time plus the copying of its inputs.
    """
    if not (timeline := subgraph.timeline):
        return np.empty(0)
    if level == "layers":  # a table shows one round of a batch, and a call runs all the rounds
        ms = np.array(timeline.cycles, float) * profile.ms(subgraph.batch_rounds)
    elif level == "network" and subgraph.reconciliation.reference != "subgraph-stats":
        ms = np.array(timeline.network_cycles, float) * profile.ms(1)
    else:  # the time comes from the runtime's `Sub Graph Stats` lines, in microseconds
        ms = np.array(timeline.process_us, float) / 1000
    is_warm_up = np.isin(np.arange(len(ms)), timeline.warm_up)
    counted = (ms > 0) & ~is_warm_up  # 0 stands for an unknown time
    if level == "parts" and len(timeline.copy_in_us) == len(ms):  # a log may have no copy-in times
        ms += np.array(timeline.copy_in_us) / 1000
    calls_ms: Array = ms[counted]
    return calls_ms
