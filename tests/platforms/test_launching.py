"""Commands are read by each system's own rules, and no process outlives the one that launched it."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.errors import UsageError
from bridge.launching.commands import join_command, split_command
from tests.support.running import wait_until
from tests.support.systems import IS_WINDOWS, is_gone, only_on_windows, wrapped

SLEEPER = [sys.executable, "-c", "import os, time; print(os.getpid()); time.sleep(600)"]


def output_of(program):
    assert program.wait(60)
    return program.report().partition("Its last output:")[2].strip()


@only_on_windows
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r"C:\Games\Pirate's_Cove\game.exe", [r"C:\Games\Pirate's_Cove\game.exe"]),
        ("game.exe Pirate's Captain's", ["game.exe", "Pirate's", "Captain's"]),
        (
            r' "C:\Program Files\Łódź.exe" -o="a b" C:\dir\ ',
            [r"C:\Program Files\Łódź.exe", "-o=a b", "C:\\dir\\"],
        ),
        (r'\\host\share\game.exe \"a\" "" "b\\"', [r"\\host\share\game.exe", '"a"', "", "b\\"]),
    ],
)
def test_a_command_is_split_as_windows_splits_it(command, words):
    assert split_command(command) == words


@only_on_windows
def test_a_program_in_single_quotes_is_refused_with_the_reason():
    with pytest.raises(UsageError, match="only double quotes"):
        split_command(r"'C:\My Games\game.exe' --headless")


@settings(max_examples=50)
@given(st.lists(st.text("a \t'\"\\$%^&Ł", max_size=6), max_size=4))
def test_joined_words_split_into_the_same_words(arguments):
    assert split_command(join_command(["my game", *arguments])) == ["my game", *arguments]


@pytest.mark.parametrize("command", ["", "  "])
def test_a_blank_command_is_refused(command):
    with pytest.raises(UsageError, match="is empty"):
        split_command(command)


def test_a_command_is_never_given_to_a_shell(server, tmp_path):
    echo = join_command([sys.executable, "-c", "import sys; print(*sys.argv[1:], sep='|')"])
    (program,) = server.launch(f'{echo} $HOME %PATH% "two words" ; & > made', cwd=tmp_path)
    assert output_of(program) == "$HOME|%PATH%|two words|;|&|>|made"
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["./game.exe", pytest.param("game.exe", marks=only_on_windows)])
def test_a_relative_path_starts_at_cwd(server, tmp_path, name):
    folder = tmp_path / "Pirate's Łódź"
    folder.mkdir()
    shutil.copy(shutil.which("hostname" if IS_WINDOWS else "true"), folder / "game.exe")
    (program,) = server.launch(name, cwd=folder)
    assert program.wait(60)
    assert "exited with code 0" in program.report()


def test_a_variable_replaces_the_inherited_one_and_any_letter_can_be_printed(server, monkeypatch):
    monkeypatch.setenv("Town", "Oslo")
    command = [sys.executable, "-c", "import os; print(os.environ['Town'])"]
    (program,) = server.launch(command, env={"Town": "Łódź"})
    assert output_of(program) == "Łódź"


@only_on_windows
def test_a_crash_is_reported_by_its_hexadecimal_code(server):
    (program,) = server.launch([sys.executable, "-c", "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"])
    assert program.wait(60)
    assert "exited with code 0xC0000005" in program.report()


def test_the_children_of_a_wrapper_end_when_it_exits(server, tmp_path):
    wrapper = """
import pathlib, subprocess, sys, time
print(subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout.readline())
while not pathlib.Path("seen").exists():
    time.sleep(0.01)
"""
    (program,) = server.launch([sys.executable, "-c", wrapper, *SLEEPER], cwd=tmp_path)
    child = psutil.Process(int(wait_until(lambda: program.report().partition("output:")[2].strip())))
    (tmp_path / "seen").touch()
    wait_until(lambda: is_gone(child), "the child to end")


def test_what_a_launched_program_launches_ends_when_the_first_launcher_is_killed():
    launcher = """
import logging, sys, time
from bridge.launching.launcher import Launcher
logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
Launcher(None).launch(sys.argv[1:], {}, None, {})
time.sleep(600)
"""
    launching = [sys.executable, "-c", launcher]
    with subprocess.Popen([*launching, *launching, *wrapped(SLEEPER)], stdout=subprocess.PIPE, text=True) as first:
        try:
            last = psutil.Process(int(first.stdout.readline().split()[-1]))
            everyone = psutil.Process(first.pid).children(recursive=True)
        finally:
            first.kill()
    assert last in everyone
    wait_until(lambda: all(map(is_gone, everyone)), "all of them to end")
