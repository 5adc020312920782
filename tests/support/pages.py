"""Runs the examples of a Markdown page, in order, in one folder.

Its Python blocks form one script. A comment on the line before a block changes that: `<!-- file: NAME -->` saves
the block, `<!-- fragment -->` only compiles it, `<!-- run -->` runs a shell block, and `<!-- output -->` holds lines
that the page must print, with any numbers. A page that begins with `<!-- heavy -->` needs what `make test-all`
installs, and runs with loopback as its only network.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.namespaces import offline
from tests.support.systems import IS_WINDOWS

ROOT = Path(__file__).resolve().parents[2]
# The tutorials run in a fresh install, in tests/test_install.py.
PAGES = [ROOT / "README.md", *sorted(page for page in ROOT.glob("docs/**/*.md") if "tutorial" not in page.name)]

_BLOCK = re.compile(r"(?:^<!-- ([^\n]*?) -->\n)?^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_NUMBER = re.compile(r"-?\d[\d,.]*")


def is_heavy(page):
    return page.read_text(encoding="utf-8").startswith("<!-- heavy -->")


def blocks_of(page, until=None):
    """The directive, language and code of each block above the heading `until`."""
    text = page.read_text(encoding="utf-8")
    return _BLOCK.findall(text[: text.index(until)] if until else text)


def script_of(page, until=None):
    """The page's examples as one program; empty if it has none that run."""
    steps, runs = ["import pathlib as _pathlib, subprocess as _subprocess"], False
    for directive, language, code in blocks_of(page, until):
        if directive.startswith("file: "):
            steps.append(f"_pathlib.Path({directive.removeprefix('file: ')!r}).write_text({code!r}, encoding='utf-8')")
        elif language == "python" and directive == "fragment":
            compile(code, str(page), "exec")
        elif language == "python" or directive == "run":
            steps.append(code if language == "python" else _shell_step(code))
            runs = True
    return "\n".join(steps) if runs else ""


def _shell_step(code):
    # Windows has no bash, so there each line is one command.
    commands = code.replace("\\\n", "").splitlines() if IS_WINDOWS else [["bash", "-ec", code]]
    return "\n".join(f"_subprocess.run({command!r}, check=True)" for command in commands)


def run_page(page, folder):
    """Run a guide's examples as if in a clone."""
    for name in ("examples", "clients"):
        # Windows lets only some users make links.
        (shutil.copytree if IS_WINDOWS else os.symlink)(ROOT / name, folder / name)
    environment = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
    run_examples(page, folder, environment)


def run_examples(page, folder, environment, until=None):
    """Run the examples with no other files, and return what they print."""
    (folder / "page_examples.py").write_text(script_of(page, until), encoding="utf-8")
    command = [sys.executable, "page_examples.py"]
    result = subprocess.run(
        offline(command) if is_heavy(page) else command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    assert result.returncode == 0, result.stdout
    printed = map(_without_numbers, result.stdout.splitlines())
    promised = "".join(code for directive, _, code in blocks_of(page, until) if directive == "output")
    for line in promised.splitlines():
        # Searching an iterator uses it up, so the lines must come in order.
        assert line in ("", "...") or _without_numbers(line) in printed, f"no {line!r} in:\n{result.stdout}"
    return result.stdout


def _without_numbers(line):
    return _NUMBER.sub("0", line).split()
