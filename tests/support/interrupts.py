"""Raises KeyboardInterrupt at a chosen line of the package, as Ctrl-C would."""

import contextlib
import linecache
import sys
from pathlib import Path

import bridge

PACKAGE = Path(bridge.__file__).parent


@contextlib.contextmanager
def tracing(on_line, folders):
    """Call `on_line((file, line))` before each line that this thread runs in these folders of the package."""
    prefixes = tuple(str(PACKAGE / folder) for folder in folders)

    def trace_lines(frame, event, argument):
        place = (frame.f_code.co_filename, frame.f_lineno)
        # Python looks for signals neither on its way out of a `with` nor on its way into a `try`.
        if event == "line" and not linecache.getline(*place).lstrip().startswith(("with ", "try:")):
            on_line(place)
        return trace_lines

    sys.settrace(lambda frame, event, argument: trace_lines if frame.f_code.co_filename.startswith(prefixes) else None)
    try:
        yield
    finally:
        sys.settrace(None)


def lines_of(work, folders):
    """Each line that `work()` runs, once, in order."""
    places = {}
    with tracing(places.setdefault, folders):
        work()
    return list(places)


def interrupted(work, is_the_place, folders):
    """Run `work()`, and interrupt it at the first line for which `is_the_place` holds. Returns whether one did."""

    def on_line(place):
        # An exception in a trace function also ends the tracing.
        if is_the_place(place):
            raise KeyboardInterrupt

    try:
        with tracing(on_line, folders):
            work()
    except KeyboardInterrupt:
        return True
    return False
