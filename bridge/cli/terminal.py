"""Evens out what shells and redirected streams do on each system."""

import glob
import io
import os
import sys


def escape_what_cannot_be_encoded() -> None:
    """Windows gives a pipe or a file a code page, which lacks most letters. Standard error escapes them already."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def arguments() -> list[str]:
    """The command's arguments, with ~ and wildcards expanded where the shell does not do that.

    Click would expand variables too, and so turn a $$ or a %% in a value into one character.
    """
    if sys.platform != "win32":
        return sys.argv[1:]
    words = []
    for word in map(os.path.expanduser, sys.argv[1:]):
        matches = glob.glob(word) if "*" in word or "?" in word else []
        words += sorted(matches) or [word]
    return words
