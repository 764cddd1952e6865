"""What the gates checked, as the JUnit XML that CI servers show."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tidlperf.comparison.gate import Check
from tidlperf.messages import Audience
from tidlperf.notices import Notice
from tidlperf.views.text import printable

_TAGS = {True: "system-out", False: "failure", None: "error"}


def render(checks: Sequence[Check], warnings: Sequence[Notice] = ()) -> bytes:
    verdicts = [check.passed for check in checks]
    counts = {"tests": str(len(checks)), "failures": str(verdicts.count(False)), "errors": str(verdicts.count(None))}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name="tidlperf")
    for check in checks:
        case = SubElement(suite, "testcase", classname=f"tidlperf.{check.gate}", name=printable(check.name))
        text = printable(check.message)
        SubElement(case, _TAGS[check.passed], {} if check.passed else {"message": text}).text = text
    if warnings:
        lines = (f"{item.severity}: {Audience.COMMAND_LINE.say(item.located)} [{item.code}]" for item in warnings)
        SubElement(suite, "system-err").text = "\n".join(map(printable, lines))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")
