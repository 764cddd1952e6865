"""Networks that share the cores: their table, whether they fit, and what would make them fit.

A network's rate is its calls a second, and only a network with a rate has a `core_use`. A load is the share of a core's
time that is needed, so 1 is a full core.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from tidlperf.messages import Audience
from tidlperf.profile.doubts import doubt_message
from tidlperf.profile.network import Profile
from tidlperf.profile.result import MEDIAN, Result, Sharing
from tidlperf.units import comma_list, millis, percent, percentile_phrase
from tidlperf.views.columns import NETWORKS
from tidlperf.views.document import Grid, Line


def sharing_grid(result: Result) -> Grid:
    """The table of the networks that have a rate, by core, with each one's load as a bar."""
    rated = sorted(
        (profile for profile in result.profiles if profile.core_use), key=lambda profile: profile.cores.start
    )
    grid = NETWORKS.grid(rated, ("core", "name", "rate_hz", "wait_ms", "worst_latency_ms", "load"))
    grid.bars = [min(1, profile.core_use.load) for profile in rated if profile.core_use]
    percentile_suffix = "" if result.goal.percentile == MEDIAN else f" {percentile_phrase(result.goal.percentile)}"
    notes = []
    if "Worst ms" in grid.headers:
        notes.append(
            f"Worst: its latency{percentile_suffix}, "
            "after waiting for one call of each other network on its core (inferred)."
        )
    if not all(profile.rate_hz for profile in rated):  # a profile has `rate_hz` only if the user gave it
        notes.append("~: inferred from the calls in the log.")
    if unrated := [profile.name for profile in result.profiles if not profile.core_use]:
        notes.append(f"Not counted in the load, because no rate is known: {comma_list(unrated)}.")
    return replace(grid, footer=" ".join(notes) or None)


def load_line(result: Result, sharing: Sharing, audience: Audience) -> Line:
    """The line that says how busy each core is, and whether its networks keep up."""
    loads = ", ".join(f"core {core.core} is {percent(core.load)} busy" for core in sharing.cores)
    # The numbers of the networks whose call takes longer than their rate allows.
    too_slow = dict.fromkeys(number for core in sharing.cores for number in core.too_slow)
    if overloaded := [str(core.core) for core in sharing.cores if core.fits is False and core.load >= 1]:
        verdict = f"The calls on core {' and '.join(overloaded)} cannot keep up."
    elif too_slow:
        verdict = " ".join(_outlasts_its_period(result.profiles[number]) for number in too_slow)
    elif unjudged := [core for core in sharing.cores if core.fits is None]:
        why = doubt_message(unjudged[0].doubts[0], of_several=not result.sole_profile)
        verdict = f"That cannot be judged: {audience.say(why)}"
    elif any(len(core.networks) > 1 for core in sharing.cores):
        verdict = "Switching between networks adds to that."
    else:
        verdict = ""
    return Line(f"{loads}. {verdict}".rstrip(), label="Load")


def _outlasts_its_period(profile: Profile) -> str:
    assert profile.core_use
    call_ms, rate_hz = profile.core_use.call_ms or profile.latency_ms, profile.core_use.rate_hz
    return f"But a call of {profile.name} takes {millis(call_ms)} ms, so it cannot run {rate_hz:g} times a second."


def ways_to_fit(result: Result, sharing: Sharing) -> Iterator[str]:
    """The ways to make the networks fit: move them to other cores, lower their rates, or use pre-emption.

    Each way is an alternative to the others.
    """
    names = [profile.name for profile in result.profiles]
    if sharing.moves:
        moves = (_how_to_move(result.profiles[network], core) for network, core in sharing.moves)
        yield f"Run {' and '.join(moves)}. Then they all fit."
    for core in sharing.cores:
        is_overloaded = core.load >= 1
        lower_rates = [
            f"{names[network]} to {hz:g} Hz" for network, hz in sharing.lower_rates if network in core.networks
        ]
        if lower_rates and (is_overloaded or core.too_slow):
            rates = ", or ".join(lower_rates)
        elif is_overloaded:
            # Scaling every rate by 1 / load would make the core exactly full.
            rates = f"every rate on core {core.core} by over {percent(1 - 1 / core.load, 0)}"
        else:
            continue
        # A lower rate cuts the load but not the latency, so it does not mend a missed budget.
        wait_note = " That does not shorten any wait." if result.budget and result.budget.needed_ms else ""
        yield f"Lower {rates}.{wait_note}"
    # The `urgent` network would interrupt the `others`. That happens only between layers, so its worst wait is their
    # longest layer.
    if plan := sharing.pre_emption:
        others = comma_list(result.names_of(plan.others))
        outcome = "which fits" if plan.fits else "which is still over"
        no_help = "" if plan.others_fit else f" It does not help {others}."
        yield (
            f"Set both priority = 1 and max_pre_empt_delay = 0 for {others}. {names[plan.urgent]} then waits only for "
            f"the longest layer ({plan.layer}, {millis(plan.wait_ms)} ms), and takes {millis(plan.latency_ms)} ms, "
            f"{outcome}.{no_help} Check that your SoC pre-empts."
        )


def _how_to_move(profile: Profile, core: int) -> str:
    """A phrase that names the network, its new core, and the setting that puts it there."""
    if profile.environment.gst_apps:
        how = "core-id in configs/gst_plugins_map.yaml"
    elif profile.cores_used > 1:
        how = f"core_start_idx = {core}"
    else:
        how = f"core_number = {core}"
    return f"{profile.name} on core {core} ({how})"
