"""Runs the examples of a Markdown page, in order, in one folder.

Its Python blocks form one script. A comment on the line before a block changes that: `<!-- file: NAME -->` saves
the block, `<!-- fragment -->` only compiles it, and `<!-- run -->` runs a shell block. A page that begins with
`<!-- heavy -->` needs what `make test-all` installs, and runs with loopback as its only network.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.namespaces import offline

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"(?:^<!-- ([^\n]*?) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def is_heavy(page):
    return page.read_text().startswith("<!-- heavy -->")


def script_of(page):
    """The page's examples as one program; empty if it has none that run."""
    steps, runs = ["import pathlib as _pathlib, subprocess as _subprocess"], False
    for directive, language, code in _BLOCK.findall(page.read_text()):
        if directive.startswith("file: "):
            steps.append(f"_pathlib.Path({directive.removeprefix('file: ')!r}).write_text({code!r})")
        elif language == "python" and directive == "fragment":
            compile(code, str(page), "exec")
        elif language == "python" or directive == "run":
            steps.append(code if language == "python" else f"_subprocess.run(['bash', '-ec', {code!r}], check=True)")
            runs = True
    return "\n".join(steps) if runs else ""


def run_page(page, folder):
    (folder / "page_examples.py").write_text(script_of(page))
    for name in ("examples", "clients"):
        (folder / name).symlink_to(ROOT / name)
    command = [sys.executable, "page_examples.py"]
    environment = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "RAY_worker_niceness": "0"}
    result = subprocess.run(
        offline(command) if is_heavy(page) else command, cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
