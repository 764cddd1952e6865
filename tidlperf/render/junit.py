"""What the gates checked, as the JUnit XML that CI servers show."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tidlperf.comparison.gate import Check
from tidlperf.messages import Audience
from tidlperf.notices import Notice
from tidlperf.views.text import printable

_TAGS = {True: "system-out", False: "failure", None: "error"}  # by whether a check passed; None if it cannot be judged


def render(checks: Sequence[Check], warnings: Sequence[Notice] = ()) -> bytes:
    """One test case for each check. A check that could not be judged counts as an error, and not as a failure."""
    verdicts = [check.passed for check in checks]
    counts = {"tests": str(len(checks)), "failures": str(verdicts.count(False)), "errors": str(verdicts.count(None))}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name="tidlperf")
    for check in checks:
        case = SubElement(suite, "testcase", classname=f"tidlperf.{check.gate}", name=printable(check.name))
        text = printable(check.message)
        outcome = SubElement(case, _TAGS[check.passed])
        outcome.text = text
        if not check.passed:
            outcome.set("message", text)
    if warnings:
        lines = []
        for warning in warnings:
            text = Audience.COMMAND_LINE.say(warning.message_with_location)
            lines.append(printable(f"{warning.severity}: {text} [{warning.code}]"))
        SubElement(suite, "system-err").text = "\n".join(lines)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")
