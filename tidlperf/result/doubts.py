"""The typed facts that gates and budgets decide on, and how each is put to the user."""

from msgspec import Struct

from tidlperf.result.types import Doubt, Figures, Network


class Reason(Struct, frozen=True):
    word: str  # for a table's cell
    cause: str
    remedy: str


TOTAL_NAMES = {
    "layers": "the layers",
    "network": "the network",
    "parts": "the C7x and copy-in",
    "call": "the whole call",
}
BUDGET_BASES = {
    "call": "the call",
    "parts": "the C7x and copy-in",
    "network": "the C7x alone",
    "layers": "the layers alone",
    "estimate": "the compiler's estimate",
}
REASONS: dict[Doubt, Reason] = {
    "estimate": Reason("estimate", "nothing was measured", "Add a trace from the board."),
    "not-offloaded": Reason("on Arm", "the profile shows nothing on the C7x", "Give the profile of this run."),
    "last-run-failed": Reason(
        "last run failed", "the last run in the log failed or printed no table", "Run again, or cut the log."
    ),
    "inflated": Reason("inflated", "prints or dumps ran inside the timers", "Capture at debug level 1."),
    "multi-core": Reason(
        "multi-core", "on several cores the layers' sum is not the latency", "Capture the lines around the tables too."
    ),
    "rows-missing": Reason("incomplete", "rows of the table are missing", "Capture the whole log."),
    "subgraph-missing": Reason("incomplete", "a subgraph has no figure", "Capture the whole log."),
    "subgraph-chosen": Reason("one subgraph", "it covers one subgraph only", "Use the trace without --subgraph."),
    "guessed": Reason("guessed", "it was guessed which tables make one inference", "Give --split or --model."),
    "mixed": Reason(
        "mixed", "the frames are timed too differently for one median", "Cut the log, or capture more frames."
    ),
    "arm-untimed": Reason("part on Arm", "its nodes on Arm were not timed", "Add --wall-ms or --arm-profile."),
    "implausible-estimate": Reason(
        "doubtful estimate", "it is over only by an estimate that looks wrong", "Add a trace."
    ),
    "clock-assumed": Reason(
        "clock assumed", "the clock is assumed, and at 850 MHz it would be over", "Set --soc or --clock-mhz."
    ),
}


def doubts_about(figures: Figures, network: Network) -> list[Doubt]:
    """What keeps the layers' total from being that of one whole, undisturbed inference. The gravest comes first."""
    conditions = network.conditions
    facts: dict[Doubt, bool] = {
        "estimate": figures.source != "measured",
        "not-offloaded": figures.diagnosis is not None,
        "last-run-failed": conditions.last_run_failed,
        "inflated": conditions.inflated,
        "multi-core": conditions.multi_core,
        "rows-missing": not network.complete,
        "subgraph-missing": conditions.subgraph_missing,
        "subgraph-chosen": conditions.subgraph_chosen,
        "guessed": conditions.guessed,
        "mixed": conditions.mixed,
    }
    return [doubt for doubt, holds in facts.items() if holds]


def explained(doubt: Doubt) -> str:
    """To follow a colon."""
    return f"{REASONS[doubt].cause}. {REASONS[doubt].remedy}"
