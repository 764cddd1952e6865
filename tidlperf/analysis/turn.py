"""`--wall-ms` for networks that take turns: the time of one whole turn, with a call of each."""

from msgspec.structs import replace

from tidlperf.analysis.call import CallTimers, divide_call
from tidlperf.notices import Notice, Warn, notice
from tidlperf.profile.network import Profile
from tidlperf.profile.result import Result
from tidlperf.profile.types import Call


def is_one_turn(result: Result) -> bool:
    """Whether one time can stand for a turn of all the networks: they take turns on one core, with one call each.

    It cannot where a network has its own --rate, or was cut down to a subgraph.
    """
    if len(result.profiles) < 2 or len(result.rounds) > 1:
        return False
    if any(profile.rate_hz or profile.conditions.subgraph_chosen for profile in result.profiles):
        return False
    return all(calls == 1 for calls in result.rounds[0].calls)


def with_turn_divided(result: Result) -> Result:
    """The result, with the turn's time divided among the networks' calls in proportion to their measured parts.

    A budget can then judge the turn as it judges any calls. Only the sum was measured, so this result is never shown.
    """
    if not (result.turn_ms and is_one_turn(result)):
        return result
    parts_ms = [_parts_ms(profile, result.turn_ms) for profile in result.profiles]
    profiles = (
        replace(profile, call=_call_taking(profile, result.turn_ms * own_ms / sum(parts_ms)))
        for profile, own_ms in zip(result.profiles, parts_ms, strict=True)
    )
    return replace(result, profiles=tuple(profiles))


def short_turn_warning(result: Result) -> Notice | None:
    """The warning that the turn is shorter than its networks' measured parts, if it is."""
    if not (result.turn_ms and is_one_turn(result)):
        return None
    if not any(profile.call and profile.call.is_too_short for profile in with_turn_divided(result).profiles):
        return None
    parts_ms = sum(_parts_ms(profile, result.turn_ms) for profile in result.profiles)
    return notice(Warn.CALL_EXCEEDS_TURN, parts_ms=parts_ms, wall_ms=result.turn_ms)


def _parts_ms(profile: Profile, turn_ms: float) -> float:
    """The time of the parts of the network's call that were measured."""
    return sum(part.ms or 0 for part in _call_taking(profile, turn_ms).parts if part.part != "remainder")


def _call_taking(profile: Profile, wall_ms: float) -> Call:
    """The network's call, divided into its parts as if it took `wall_ms`."""
    call = divide_call(profile, CallTimers(given_ms=wall_ms))
    assert call  # with a given time, there is always a call
    return call
