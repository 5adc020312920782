"""Every name, argument and flag of a release is still there, and every public name says what it is."""

import inspect
import json
import pkgutil
from pathlib import Path

import pytest

from bridge.training import train
from tests.support import surface

# Some of the names need RLlib and Stable-Baselines3.
pytestmark = pytest.mark.heavy

RELEASES = sorted(Path(__file__).parent.glob("samples/surface/*.json"))
# None acts as the released default did, on every simulator that the release could serve.
CHANGED_DEFAULTS = {("on_masked", "'error'"): "None"}
# Flags whose default is None, with what that stands for: the first for a config file's sake, the second as above.
LATE_DEFAULTS = {("train", "--steps"): str(train.DEFAULT_STEPS), ("eval", "--on-masked"): "error"}


def problems_with(old, new):
    """What a call that fitted the old arguments would run into."""
    by_name = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    takes_any_keyword = any(kind == "VAR_KEYWORD" for _, kind, _ in new)
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_") or (name not in by_name and kind == "KEYWORD_ONLY" and takes_any_keyword):
            continue
        if name not in by_name:
            yield f"{name} is gone"
        elif kind != "KEYWORD_ONLY" and by_name[name][:2] != (place, kind):
            yield f"{name} has moved"
        elif default != "required" and by_name[name][2] not in (default, CHANGED_DEFAULTS.get((name, default))):
            yield f"{name} has another default"
    known = {name for name, _, _ in old}
    for name, kind, default in new:
        if name not in known and default == "required" and not kind.startswith("VAR_"):
            yield f"{name} is newly required"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_take_their_arguments(release):
    problems = []
    for name, members in json.loads(release.read_text())["names"].items():
        now = surface.describe(pkgutil.resolve_name(name))
        for member, arguments in members.items():
            if member not in now:
                problems.append(f"{name}.{member} is gone")
            elif arguments is not None:
                problems += [f"{name}.{member}: {problem}" for problem in problems_with(arguments, now[member])]
    assert problems == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_flags_keep_their_defaults(release):
    now = surface.flags()
    for command, flags in json.loads(release.read_text())["flags"].items():
        for flag, default in flags.items():
            assert flag in now[command], (command, flag)
            assert default in ("required", LATE_DEFAULTS.get((command, flag), now[command][flag])), (command, flag)
        assert {flag for flag, default in now[command].items() if default == "required"} <= flags.keys()


def test_every_public_name_has_a_docstring():
    values = {name: pkgutil.resolve_name(name) for name in surface.public_names()}
    for name, value in list(values.items()):
        if inspect.isclass(value):
            members = {
                f"{name}.{member}": inspect.getattr_static(value, member, None) for member in surface.describe(value)
            }
            values.update(
                {key: one for key, one in members.items() if inspect.isfunction(one) or type(one) is property}
            )
    assert [name for name, value in values.items() if not inspect.getdoc(value)] == []
