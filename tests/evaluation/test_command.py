"""`envbridge eval` and its reports."""

import functools
import json
import os
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest

import bridge
from bridge import errors
from bridge.evaluation import Gate, make_report, read_report, read_trajectories, write_html, write_json, write_junit
from bridge.evaluation.table import print_report
from bridge.launching.commands import join_command
from tests.support.ars_policies import TASKS, ars_file, local_returns
from tests.support.running import sim
from tests.support.seeded_worlds import Dice, ones, rewards_of, zeros
from tests.support.systems import files_limited_to, needs_file_size_limit

SAMPLES = Path(__file__).parent.parent / "samples" / "evaluation"
WORLDS = "tests.support.seeded_worlds"
DICE = ["--launch", join_command(sim(f"{WORLDS}:CrashingDice", copies=2))]


@pytest.fixture
def run(command):
    return functools.partial(command, "eval")


@pytest.mark.parametrize(("name", "env_id"), TASKS)
def test_the_published_ars_policies_score_as_in_a_local_loop(server, serve, name, env_id):
    serve([gymnasium.make(env_id) for _ in range(2)])
    evaluation = bridge.evaluate(ars_file(name), server, episodes=2)
    assert [one.return_ for one in evaluation.episodes] == local_returns(name, env_id, 2)


def test_a_pass_with_every_output(run, tmp_path):
    code, output, _ = run(
        *(f"{WORLDS}:ones", *DICE, "--episodes", 3, "--seed", 10, "--discount", 0.5, "--rounds", 2),
        *("--param", "stretch=1, 2", "--param", 'weather="rain, then 5"', "--baseline", f"{WORLDS}:zeros"),
        *("--win-key", "won", "--min-win-rate", 0.5, "--min-return", 10),
        *("--json", "new/out.json", "--html", "out.html", "--trajectories", "out.npz"),
    )
    assert (code, output.count("PASS"), "\x1b" in output) == (0, 3, False)
    assert "stretch=2, weather=rain, then 5" in output
    report = read_report(tmp_path / "new" / "out.json")
    expected = [sum(rewards_of(seed, stretch=1 + (seed - 10) // 3 % 2)) for seed in range(10, 22)]
    assert [(one["seed"], one["return"]) for one in report["episodes"]] == list(enumerate(expected, 10))
    assert (report["passed"], report["win_rate"], report["baseline"]["pairs"]) == (True, 0.5, 12)
    assert read_trajectories(tmp_path / "out.npz")["10/agent/rewards"].tolist() == rewards_of(10)
    assert Page(tmp_path / "out.html").tags.count("svg") == 5


def test_a_failed_gate_exits_with_1(run):
    code, output, shown = run(f"{WORLDS}:zeros", *DICE, "--episodes", 6, "--baseline", f"{WORLDS}:ones", "--json", "-")
    assert (code, json.loads(output)["passed"]) == (1, False)
    assert "FAIL: The high end of the interval of the gain over the baseline" in shown


def test_a_paired_sweep_of_chosen_seeds_with_a_folder_and_junit(run, tmp_path):
    code, output, _ = run(
        *(f"{WORLDS}:ones", *DICE, "--seeds", "17,3,40", "--param", "stretch=1,2", "--out", "run"),
        *("--win-key", "won", "--draw-key", "seed=3", "--max-loss-rate", 0.5, "--min-info", "seed=21"),
        *("--junit", "gates.xml", "--trajectories", "out.npz"),
    )
    assert (code, "Against stretch=1" in output, "Wins: 2. Draws: 2. Losses: 2." in output) == (1, True, True)
    assert sorted(os.listdir(tmp_path / "run")) == ["journal.jsonl", "report.html", "report.json"]
    report = read_report(tmp_path / "run" / "report.json")
    gains = [sum(rewards_of(seed, stretch=2)) - sum(rewards_of(seed)) for seed in (3, 17, 40)]
    assert report["paired_differences"][0]["mean_difference"] == pytest.approx(np.mean(gains))
    assert (report["passed"], report["infos"]["seed"]["median"]) == (False, 17)
    assert read_trajectories(tmp_path / "out.npz")["3@1/agent/rewards"].tolist() == rewards_of(3, stretch=2)
    (suite,) = ElementTree.parse(tmp_path / "gates.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "0"]
    (failed,) = suite.findall("testcase[failure]")
    assert (failed.get("name"), failed[0].text) == ("min_info:seed", "The mean of the info 'seed', 20, is below 21.")


@needs_file_size_limit
def test_on_a_full_disk_the_results_are_still_shown(run, tmp_path):
    with files_limited_to(3000):
        code, output, shown = run(f"{WORLDS}:ones", *DICE, "--episodes", 20, "--json", "a.json", "--junit", "b.xml")
    assert (code, "overall" in output, "cannot write a.json" in shown) == (3, True, True)
    assert os.listdir(tmp_path) == ["b.xml"]


def test_a_partial_result_is_marked(run):
    code, output, _ = run(f"{WORLDS}:ones", *DICE, "--steps", 2, "--seed", 1)
    assert code == 0
    assert "overall (partial)" in output


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["random"], "exactly one budget"),
        (["random", "--episodes", "many"], "Invalid value"),
        (["absent.npz", "--episodes", 1], "cannot load the policy absent.npz: ["),
        (["random", "--episodes", 1, "--min-win-rate", 0.5], "needs --win-key or --win-return"),
        (["random", "--episodes", 1, "--param", "stretch=1,,2"], "empty value"),
        (["random", "--episodes", 1, "--param", "stretch=1", "--param", "stretch=2"], "twice"),
        (["random", "--episodes", 1, "--json", "."], "cannot write"),
        (["random", "--episodes", 1, "--json", Path(__file__, "out.json")], "is not a folder"),
        (["policy.npz", "--episodes", 1, "--trajectories", "./policy.npz"], "also a policy"),
        (["random", "--episodes", 1, "--vec-normalize", "stats.pkl"], "is not one"),
        (["a.zip", "--episodes", 1, "--vec-normalize", "a.pkl", "--json", "a.pkl"], "this command's files"),
        (["random", "--episodes", 1, "--html", "-"], "only --json"),
        (["random", "--episodes", 1, "--min-return", 0, "--margin", 1], "needs --baseline"),
        (["random", "--episodes", 1, "--confident"], "needs a gate"),
        (["random", "--episodes", 1, "--resume"], "give its folder"),
        (["random", "--episodes", 1, "--out", "run", "--junit", "run/journal.jsonl"], "this command's files"),
        (["random", "--episodes", 1, "--max-loss-rate", 0.5], "needs --win-key or --win-return"),
        (["random", "--episodes", 1, "--min-info", "won=often"], "must be a finite number"),
        ([f"{WORLDS}:ones", "--episodes", 1, "--sample"], "no distribution"),
        (["random", "--seeds", "1,x"], "whole numbers"),
        (["random", "--seeds", "1", "--episodes", 1], "exactly one budget"),
        ([f"{WORLDS}:broken", "--episodes", 1], "in broken"),
    ],
)
def test_bad_usage_exits_with_2(run, tmp_path, arguments, problem):
    code, _, shown = run(*arguments, *DICE)
    assert (code, problem in shown, os.listdir(tmp_path)) == (2, True, []), shown


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--listen", "127.0.0.1:0", "--connect-timeout", 0.2], "0 of 1 simulators connected"),
        (["--launch", join_command([sys.executable, "-c", "print('no licence')"])], "no licence"),
    ],
)
def test_an_infrastructure_failure_exits_with_3_and_replaces_an_old_report(run, tmp_path, arguments, problem):
    (tmp_path / "out.json").write_text('{"passed": true}')
    code, _, shown = run(
        "random", "--episodes", 1, "--min-return", 0, "--json", "out.json", "--html", "a.html", *arguments
    )
    report = read_report(tmp_path / "out.json")
    assert (code, report["passed"], report["mean_return"]) == (3, False, None)
    assert problem in shown
    assert problem in report["error"]


def test_a_policy_that_exits_is_no_pass(run, tmp_path):
    (tmp_path / "leaving.py").write_text("raise SystemExit(0)")
    assert run("leaving:policy", "--episodes", 1, *DICE)[0] == 3


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= set(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_and_the_page_loads_nothing(server, serve, tmp_path, capsys):
    markup = '<script src="x">[bold]\x1b[2J\u202e'
    serve(Dice(name=markup), labels={"host": markup})
    evaluation = bridge.evaluate(ones, server, episodes=2, scenarios={"weather": [markup, "dry"]}, baseline=zeros)
    write_html(report := make_report(evaluation, policy=markup, baseline=markup, error=markup), tmp_path / "out.html")
    page = Page(tmp_path / "out.html")
    assert 'host=<script src="x">[bold]\\x1b[2J\\u202e' in page.text
    assert not {"\x1b", "\u202e"} & set((tmp_path / "out.html").read_text(encoding="utf-8"))
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    write_junit(report, tmp_path / "out.xml")
    assert ElementTree.parse(tmp_path / "out.xml").find(".//error").text == '<script src="x">[bold]\\x1b[2J\\u202e'
    print_report(report)
    assert '<script src="x">[bold]\\x1b[2J' in capsys.readouterr().out


def test_the_json_is_strict_whatever_the_info_holds(server, serve, tmp_path):
    class Odd(Dice):
        def info(self, agent):
            return {"distance": np.inf, "pose": np.ones(2, np.float32), "camera": np.zeros((99, 99), np.uint8)}

    serve(Odd())
    evaluation = bridge.evaluate(ones, server, episodes=np.int64(1), seed=2**40)
    write_json(report := make_report(evaluation, Gate(min_return=np.float64(0))), tmp_path / "out.json")
    write_html(report, tmp_path / "out.html")
    (episode,) = read_report(tmp_path / "out.json")["episodes"]
    assert episode["info"] == {"distance": None, "pose": [1, 1], "camera": "an array of shape (99, 99)"}


def test_the_frozen_report_and_trajectories(tmp_path):
    report = read_report(SAMPLES / "report-v1.json")
    assert [one["return"] for one in report["episodes"]] == [sum(rewards_of(seed)) for seed in range(2)]
    write_html(report, tmp_path / "out.html")
    assert "passed" in Page(tmp_path / "out.html").text
    assert read_trajectories(SAMPLES / "trajectories-v1.npz")["1/agent/rewards"].tolist() == rewards_of(1)


def test_newer_files_are_refused(tmp_path):
    write_json({**read_report(SAMPLES / "report-v1.json"), "version": 2}, tmp_path / "newer.json")
    np.savez(tmp_path / "newer.npz", format="envbridge-trajectories", version=2)
    for read, name in [(read_report, "newer.json"), (read_trajectories, "newer.npz")]:
        with pytest.raises(errors.UsageError, match=r"format version 2.*up to 1"):
            read(tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"mean_return"', '"mean_retarn"', "mean_return is missing"),
        ('"ending": "', '"ending": 7, "x": "', r"\[0\].ending is 7"),
    ],
)
def test_a_damaged_report_is_refused_by_name(tmp_path, old, new, problem):
    (tmp_path / "a.json").write_text((SAMPLES / "report-v1.json").read_text().replace(old, new))
    with pytest.raises(errors.UsageError, match=f"a.json is damaged: .*{problem}"):
        read_report(tmp_path / "a.json")
    (tmp_path / "a.json").write_text("[" * 100_000)
    with pytest.raises(errors.UsageError, match=r"a\.json"):
        read_report(tmp_path / "a.json")


def test_damaged_trajectories_are_refused_or_read_whole(tmp_path):
    whole = (SAMPLES / "trajectories-v1.npz").read_bytes()
    expected = read_trajectories(SAMPLES / "trajectories-v1.npz")
    for place in range(0, len(whole), 13):
        damaged = bytearray(whole)
        damaged[place] ^= 1
        (tmp_path / "a.npz").write_bytes(damaged)
        try:
            np.testing.assert_equal(read_trajectories(tmp_path / "a.npz"), expected)
        except errors.UsageError as error:
            assert "a.npz" in str(error)  # noqa: PT017
