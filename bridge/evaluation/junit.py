"""A report's checks as JUnit XML, which CI systems show as tests."""

import os
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bridge.errors import printable
from bridge.evaluation import wording
from bridge.evaluation.report import ReportData
from bridge.policies.atomic import replacing

_CLASS = "envbridge.eval"


def write_junit(report: ReportData, path: str | os.PathLike[str]) -> None:
    """Write a test case for each check of an evaluation's report. With no gate there is one, that the run finished."""
    finished = {"name": "complete", "passed": report["complete"], "reason": "There is no gate."}
    checks = report["checks"] or [finished]
    root = Element("testsuites")
    # XML cannot hold most control characters at all, so all text goes through `printable`.
    suite = SubElement(root, "testsuite", name=printable(f"envbridge eval {report['policy']}".strip()))
    for check in checks:
        case = SubElement(suite, "testcase", classname=_CLASS, name=printable(check["name"]))
        reason = printable(check["reason"])
        if report["error"] is not None:
            SubElement(case, "error", message="The run stopped early.").text = printable(report["error"], lines=True)
        elif not check["passed"]:
            SubElement(case, "failure", message=reason).text = reason
        else:
            SubElement(case, "system-out").text = reason
    table = ["\t".join(map(printable, row)) for row in wording.summary_table(report)]
    SubElement(suite, "system-out").text = "\n".join(table)
    for element in (root, suite):
        element.set("tests", str(len(checks)))
        element.set("failures", str(len(suite.findall("testcase/failure"))))
        element.set("errors", str(len(suite.findall("testcase/error"))))
        element.set("time", f"{report['wall_seconds']:.3f}")
    indent(root)
    with replacing(path) as file:
        file.write(tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")
