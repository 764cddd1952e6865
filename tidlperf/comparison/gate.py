"""What `--fail-above` decides."""

from statistics import median

from tidlperf.comparison.samples import inference_samples
from tidlperf.comparison.significance import ALPHA, can_be_significant, p_value
from tidlperf.comparison.types import Difference
from tidlperf.errors import InputError, usage
from tidlperf.result.notice import located


def exceeds(difference: Difference, percent: float) -> bool:
    """The gate for CI. Only enough frames showing the change to be noise excuse it; a bad trace never passes."""
    if not 0 <= percent < 1e9:
        raise usage(f"--fail-above must be a percentage of 0 or more, and is {percent}.")
    for side, result in zip(("before", "after"), difference.results, strict=True):
        for item in result.warnings:
            if item.severity == "invalid" and not (item.code == "multi-core" and difference.basis == "network"):
                raise InputError("invalid-trace", f"--fail-above cannot judge the {side} side. {located(item)}")
    before, after = difference.results
    measures = [(difference.change, difference.basis == "network")]
    if (network_change := difference.network_change) is not None:
        measures.append((network_change, True))
    for change, by_reference in measures:
        if change * 100 > percent and not _is_noise(*(inference_samples(r, by_reference) for r in (before, after))):
            return True
    if moved := next((item for item in difference.warnings if item.code == "offload-fell"), None):
        raise InputError("invalid-trace", f"--fail-above cannot pass this. {moved.message}")
    return False


def _is_noise(before: list[float], after: list[float]) -> bool:
    """Failing the test does not show noise: the new median must also be a time that the old frames reached."""
    if not can_be_significant(len(before), len(after), 1):
        return False
    return p_value(before, after) > ALPHA and median(after) <= max(before)
