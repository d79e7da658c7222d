"""A check as JUnit XML, which CI systems show beside their own tests."""

from xml.etree import ElementTree

from evalstore.monitor.results import Check
from evalstore.text.wording import inert


def render(check: Check) -> str:
    name = inert(f"{check.run.experiment}.{check.run.name}")
    counts = {
        "tests": str(len(check.rules)),
        "failures": str(sum(not rule.passed for rule in check.rules)),
        "errors": "0",
    }
    suites = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(suites, "testsuite", counts, name=name)
    for rule in check.rules:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=inert(rule.rule))
        reason = inert(rule.reason + f" The truth is {check.run.labelled_by}." * bool(check.run.judge))
        detail = (
            ElementTree.SubElement(case, "system-out")
            if rule.passed
            else ElementTree.SubElement(case, "failure", message=reason)
        )
        detail.text = reason
    ElementTree.indent(suites)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(suites, encoding="unicode") + "\n"
