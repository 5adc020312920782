"""Measures the tables of docs/performance.md, and prints them. The first run installs the other bridges."""

import argparse
import os
import platform
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from benchmarks import calls, footprint, scale, step
from benchmarks.timing import ROOT

PAGE = ROOT / "docs" / "performance.md"


def machine() -> str:
    """What the figures were taken on."""
    # A virtual machine may give one name to several generations, which the family tells apart.
    named = re.search(r"cpu family\s*: (\d+)\n.*\nmodel name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = f"{named[2]} (family {named[1]})" if named else platform.machine()
    libraries = f"Python {platform.python_version()}, NumPy {version('numpy')} and grpcio {version('grpcio')}"
    return f"Measured on {os.cpu_count()} cores of this processor: {processor}. It ran Linux, {libraries}."


def sections(arguments: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """Each part of the page that is measured, and its text."""
    yield "machine", machine()
    yield "step", step.run(arguments, with_bridges=True)
    yield "calls", calls.run()
    yield "scale", scale.run()
    yield "footprint", footprint.run()


def put_in_page(name: str, text: str) -> None:
    """Replace what stands between a section's two marks."""
    opening = f"<!-- measured: {name} -->\n"
    closing = "\n<!-- end -->"
    before, rest = PAGE.read_text(encoding="utf-8").split(opening)
    _, after = rest.split(closing, 1)
    PAGE.write_text(before + opening + text + closing + after, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    step.add_options(parser)
    parser.add_argument("--write", action="store_true", help="put each table in the page too, as soon as it is done")
    arguments = parser.parse_args()
    for name, text in sections(arguments):
        print(text, end="\n\n", flush=True)
        if arguments.write:
            put_in_page(name, text)


if __name__ == "__main__":
    main()
