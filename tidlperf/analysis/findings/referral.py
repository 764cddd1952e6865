"""The advice to ask TI, which has no place in the ticket that asks."""

from msgspec.structs import replace

from tidlperf.result.types import Finding

ASK_TI = "To ask TI, send the output of 'tidlperf ticket'."


def without_referral(finding: Finding) -> Finding:
    return replace(finding, action=finding.action.removesuffix(ASK_TI).rstrip())
