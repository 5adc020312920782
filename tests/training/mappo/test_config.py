"""Config files, flags and curricula. None of this needs torch."""

import numpy as np
import pytest

from bridge.client import Parameter
from bridge.errors import UsageError
from bridge.settings_files import MAX_BYTES
from bridge.training.algorithms import RULES
from bridge.training.mappo.config_file import read_config, write_resolved
from bridge.training.mappo.curriculum import Curriculum, with_fixed_parameters
from bridge.training.mappo.settings import Settings
from bridge.training.train import make_plan
from tests.support.pages import ROOT

CONFIG = """\
steps: 1e6
learning_rate: 3e-4
gamma: 0.9
behaviors:
  goalie: {hidden: [8], gamma: 0.5, epochs: 2, demonstrations: saves.mcap}
parameters:
  wind: {uniform: [-1, 1]}
  country: no
curriculum:
  - parameters: {size: 1}
    until: {mean_return: 5, steps: 100}
  - parameters: {size: {log_uniform: [2, 4]}, wind: 0}
"""
DECLARED = {"wind": Parameter(0.0, -5, 5), "size": Parameter(1, 1, 4), "country": Parameter("se", choices=["se", "no"])}


def plan_of(folder, text, **flags):
    (folder / "run.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return make_plan("mappo", config=folder / "run.yaml", **flags)


def test_a_behavior_has_its_own_settings_and_flags_override_both(tmp_path):
    plan = plan_of(tmp_path, CONFIG, epochs=7, seed=3)
    settings = Settings(**plan.settings)
    goalie = settings.of("goalie")
    assert (plan.steps, plan.seed) == (1_000_000, 3)
    assert (goalie.hidden, goalie.gamma, goalie.epochs, goalie.learning_rate) == ([8], 0.5, 7, 3e-4)
    assert goalie.demonstrations == str(tmp_path / "saves.mcap")
    assert (settings.of("striker").hidden, settings.of("striker").gamma) == ([64, 64], 0.9)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_a_windows_editor_reads_like_a_clean_one(tmp_path, encoding):
    assert plan_of(tmp_path, CONFIG.replace("\n", "\r\n").encode(encoding)) == plan_of(tmp_path, CONFIG)


def test_the_resolved_file_gives_the_same_settings(tmp_path):
    settings = Settings(**plan_of(tmp_path, CONFIG).settings)
    write_resolved(tmp_path, settings, ["goalie", "striker"], {"steps": 5})
    plan = make_plan("mappo", config=tmp_path / "config.yaml")
    again = Settings(**plan.settings)
    assert plan.steps == 5
    assert (again.parameters, again.curriculum) == (settings.parameters, settings.curriculum)
    assert [again.of(name) for name in again.behaviors] == [settings.of("goalie"), settings.of("striker")]


def test_a_users_own_config_in_the_runs_folder_is_not_overwritten(tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    with pytest.raises(UsageError, match="could overwrite"):
        write_resolved(tmp_path, Settings(), [], {})
    assert (tmp_path / "config.yaml").read_text() == CONFIG


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    assert read_config(path)["steps"] > 0


LAUGHS = "parameters:\n  a0: &a0 [1, 1]\n" + "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lerning_rate: 1", "run.yaml: there is no key 'lerning_rate'; the nearest is 'learning_rate'"),
        ("behaviors: {a: {memroy: true}}", "behaviors: a: there is no key 'memroy'; the nearest is 'memory'"),
        ("behaviors: {a: {self_play: true}}", "behaviors: a: 'self_play' is for the whole run"),
        ("curriculum: [{until: {return: 1}}, {}]", "item 1: until: .* the nearest is 'mean_return'"),
        ("parameters: {a: {unifrom: [1, 2]}}", "parameters: a: .* the nearest is 'uniform'"),
        ("parameters: {a: {uniform: [2, 1]}}", "lower bound must come first"),
        ("parameters: {a: [1, 2]}", r"parameters: a: should be a number, true, false or text, not \[1, 2\]"),
        ("gamma: 1.5", "gamma: should be less than or equal to 1, not 1.5"),
        ("gamma: true", "gamma: should be a number"),
        ("entropy: .nan", "entropy: should be a finite number"),
        ("hidden: [64, 10000000]", "hidden: item 2: should be less than"),
        ("curriculum: [{}, {}]", "lesson 1 of the curriculum needs `until`"),
        ("gamma: 1\ngamma: 0", "duplicate key"),
        ("- gamma", "should be a mapping"),
        ("gamma: [", "not valid YAML"),
        ("gamma: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ('"\\e[2J": 1', r"no key '\\x1b"),
        pytest.param(b"gamma: \xff", "not valid YAML", id="not UTF-8"),
        pytest.param("- " * 2000, "not valid YAML", id="deep"),
        pytest.param(LAUGHS, "should be a number", id="aliases"),
        pytest.param("#" * (MAX_BYTES + 1), "longer than", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        plan_of(tmp_path, text)


def test_resuming_replaces_what_is_given_again_unless_it_shapes_a_network():
    saved = {"gamma": 0.9, "behaviors": {"goalie": {"hidden": [8], "epochs": 2}}}
    assert RULES["mappo"].resumed(saved, {"epochs": 3}) == {
        "gamma": 0.9,
        "epochs": 3,
        "behaviors": {"goalie": {"hidden": [8]}},
    }
    with pytest.raises(UsageError, match=r"--hidden cannot change .* \[8\]"):
        RULES["mappo"].resumed(saved, {"hidden": [64, 64]})


def test_a_curriculum_moves_on_when_every_threshold_is_met(tmp_path):
    curriculum = Curriculum(Settings(**plan_of(tmp_path, CONFIG).settings), DECLARED)
    random = np.random.default_rng(0)
    winds = [curriculum.draw(random)["wind"] for _ in range(50)]
    assert -1 <= min(winds) < -0.8 < 0.8 < max(winds) <= 1
    assert not any(curriculum.move_on(steps, found, None) for steps, found in [(99, 6), (100, 4), (100, None)])
    assert curriculum.move_on(100, 5, None)
    assert {curriculum.draw(random)["size"] for _ in range(50)} == {2, 3, 4}
    assert curriculum.final_parameters == {"wind": 0, "country": "no"}
    assert not curriculum.move_on(10**9, 10**9, None)


def test_a_parameter_given_as_a_flag_wins_over_every_lesson(tmp_path):
    settings = with_fixed_parameters(Settings(**plan_of(tmp_path, CONFIG).settings), {"size": 3, "wind": 2})
    for lesson in (0, 1):
        drawn = Curriculum(settings, DECLARED, lesson).draw(np.random.default_rng(0))
        assert drawn == {"size": 3, "wind": 2, "country": "no"}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"wnd": 1}, "no parameter 'wnd'; the nearest is 'wind'"),
        ({"wind": {"uniform": [0, 6]}}, "at most 5"),
        ({"size": {"uniform": [1, 2.5]}}, "a whole number"),
        ({"country": {"choice": ["se", "dk"]}}, "must be one of"),
    ],
)
def test_a_later_lesson_is_checked_at_the_start(parameters, message):
    with pytest.raises(UsageError, match=message):
        Curriculum(Settings(curriculum=[{"until": {"steps": 1}}, {"parameters": parameters}]), DECLARED)
