"""Sphinx's settings. The site's root is the repository's, so that one link works in both."""

import inspect
import re
import subprocess
import sys

import bridge

project = "envbridge"
release = bridge.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/**.md", "tests/samples/frames/README.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
# Flags in running text keep their two hyphens.
smartquotes = False
# Pygments does not know GDScript's annotations, and colours the rest.
suppress_warnings = ["misc.highlighting_failure"]

default_role = "literal"
autodoc_member_order = "bysource"
# Members come from our own base classes too, but not from these.
autodoc_default_options = {"members": True, "inherited-members": "object, Env, BaseException, tuple, int, str"}
autodoc_preserve_defaults = True
autodoc_mock_imports = ["ray", "stable_baselines3", "torch", "tree"]
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "envbridge"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False

API_MODULES = ["client", "conformance", "errors", "evaluation", "recording", "rllib", "sb3"]


def menu(page):
    """A section of the site's menu for each row of the page's last table."""
    sections = []
    for caption, cell in re.findall(r"^\| ([\w ]+) \| (\[.*) \|$", page.rpartition("|---|")[2], re.MULTILINE):
        entries = [f"{title} <{path}>" for title, path in re.findall(r"\[(.+?)\]\((.+?)\)", cell)]
        sections.append("\n".join(["```{toctree}", ":hidden:", f":caption: {caption}", *entries, "```"]))
    return "\n\n".join(sections)


def commands():
    """Typer's own description of each command."""
    typer = [sys.executable, "-m", "typer", "bridge.cli.main", "utils", "docs", "--name", "envbridge"]
    return "#" + subprocess.run(typer, stdout=subprocess.PIPE, text=True, check=True).stdout


def api():
    """The names that `bridge` loads on first use, and then the rest of each public module."""
    lines = ["## bridge", "```{eval-rst}"]
    for name in sorted(bridge._HOMES, key=bridge._HOMES.get):
        kind = "class" if inspect.isclass(getattr(bridge, name)) else "function"
        lines += [f".. auto{kind}:: bridge.{name}", ""]
    lines.append("```")
    for name in API_MODULES:
        listed = f"   :exclude-members: {', '.join(bridge._HOMES)}"
        lines += [f"## bridge.{name}", "```{eval-rst}", f".. automodule:: bridge.{name}", listed, "```"]
    return "\n".join(lines)


def fill_in(app, name, source):
    """Add what a page gets only in the site."""
    if name in ("README", "docs/reference/index"):
        source[0] += "\n" + menu(source[0])
    elif name == "docs/reference/commands":
        source[0] += "\n" + commands()
    elif name == "docs/reference/api":
        source[0] += "\n" + api()
    elif name.startswith("tests/"):
        source[0] = "---\norphan: true\n---\n" + source[0]


def setup(app):
    app.connect("source-read", fill_in)
