"""What ordinary games do, with a trainer and without: slow motion, timers, menus, rematches, spawns and mistakes."""

import re
import shutil
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bridge
from bridge.errors import SimulatorError, SimulatorExitedError
from tests.support.godot import PROJECT, godot, json_lines, run

pytestmark = pytest.mark.heavy

OFFLINE = ("--fixed-fps", "60", "--quit-after", "200", "--", "--envbridge-offline")
BRIDGE = 'extends "res://addons/envbridge/env_bridge.gd"\n'
AGENT = """
extends "res://addons/envbridge/env_agent.gd"
var seconds := 0.0
var acts := 0
func _init() -> void:
    observation_size = 1
    discrete_actions = [2]
func _physics_process(delta: float) -> void: seconds += delta
func _observe() -> Variant: return seconds
func _controls() -> Variant: return 1
"""
ACT = "func _act(_action: Variant) -> void: acts += 1\n"


@pytest.fixture
def game(tmp_path):
    """Makes a project whose bridge is an autoload. Each keyword is a script, and a scene of one node that has it."""

    def make(*arguments, settings="", **scripts):
        shutil.copytree(PROJECT / "addons", tmp_path / "addons", dirs_exist_ok=True)
        (tmp_path / "project.godot").write_text(
            'config_version=5\n[application]\nrun/main_scene="res://main.tscn"\n[autoload]\nBridge="*res://bridge.gd"\n'
        )
        scripts = {"bridge": f"{BRIDGE}func _init() -> void:\n    {settings or 'pass'}\n", **scripts}
        for name, source in scripts.items():
            (tmp_path / f"{name}.gd").write_text(textwrap.dedent(source))
            (tmp_path / f"{name}.tscn").write_text(
                f'[gd_scene format=3]\n[ext_resource type="Script" path="res://{name}.gd" id="1"]\n'
                f'[node name="{name}" type="Node"]\nscript = ExtResource("1")\n'
            )
        return godot(*arguments, project=tmp_path)

    return make


def step_lengths(command, steps=20):
    with bridge.GymEnv(launch=command) as env:
        seconds = [env.reset(seed=0)[0][0]] + [env.step(0)[0][0] for _ in range(steps)]
        return np.diff(seconds) * 60, env.fleet.episodes().seconds[0] - (seconds[-1] - seconds[0])


@pytest.mark.parametrize("callback", ["_reset()", "_process(_delta: float)", "_act(_action: Variant)"])
def test_a_game_may_put_the_time_scale_back_to_1(game, callback):
    lengths, _ = step_lengths(game(main=f"{AGENT}func {callback} -> void: Engine.time_scale = 1.0\n"))
    assert lengths == pytest.approx([4] * 20, rel=1e-4)


def test_slow_motion_shortens_steps_and_the_reported_time_alike(game):
    act = "func _act(_action: Variant) -> void: Engine.time_scale = 0.25 if episode.steps in range(8, 13) else 1.0\n"
    lengths, unreported = step_lengths(game(main=AGENT + act))
    assert lengths == pytest.approx([4] * 7 + [1] * 5 + [4] * 8, rel=1e-4)
    assert unreported == pytest.approx(0, abs=1e-5)


def test_a_time_scale_that_was_worked_out_from_the_bridges_fails_by_name(game):
    act = "func _act(_action: Variant) -> void: if episode.steps == 9: Engine.time_scale *= 0.5\n"
    with pytest.raises(SimulatorError, match=r"Engine\.time_scale"):
        step_lengths(game(main=AGENT + act))


PAIR = """
    extends Node
    func _ready() -> void:
        for _index in 2: add_child(preload("agent.gd").new())
"""
# It ends in a step's last frame, so its restart has to settle in frames that take no time.
ENDS_ON_1 = """
var action := 0
var judged := 0
func _completion() -> Completion:
    judged += 1
    return Completion.TERMINATED if action and episode.steps > 2 and judged % 4 == 0 else Completion.RUNNING
"""
# A chain that swings, and a ball that each restart leaves touching the place that a paddle jumps from.
MACHINE = """
var links := []
var ball := RigidBodyND.new()
var paddle := CharacterBodyND.new()
func place(node: Node, x: float) -> void:
    node.global_position = VectorND.RIGHT * (x + 100 * get_index()) * UNIT
func add(body: Node, x: float) -> Node:
    body.add_child(CollisionShapeND.new())
    body.get_child(0).shape = SHAPE.new()
    add_child(body)
    place(body, x)
    return body
func _ready() -> void:
    observation_size = 4
    add(ball, 30).gravity_scale = 0
    add(paddle, 20)
    links = [add(StaticBodyND.new(), 0)]
    for index in 3:
        links.append(add(RigidBodyND.new(), 2 + 2 * index))
        var joint := PinJointND.new()
        add_child(joint)
        place(joint, 2 * index)
        joint.node_a = links[-2].get_path()
        joint.node_b = links[-1].get_path()
func _reset() -> void:
    if action:
        place(ball, 20.9)
        place(paddle, 25)
func _act(given: Variant) -> void:
    action = given
    links[-1].apply_central_force(VectorND.RIGHT * UNIT)
func _observe() -> Variant:
    var tip: Node = links[-1]
    return [tip.position.x, tip.position.y, tip.linear_velocity.length(), ball.linear_velocity.length()]
"""


@pytest.mark.parametrize(
    ("space", "shape", "unit", "engine", "settling"),
    [
        ("2D", "RectangleShape2D", 20, "GodotPhysics3D", 2),
        ("3D", "BoxShape3D", 1, "GodotPhysics3D", 2),
        ("3D", "BoxShape3D", 1, "Jolt Physics", 1),
    ],
)
def test_a_restart_throws_no_rigid_body_about(game, tmp_path, space, shape, unit, engine, settling):
    machine = MACHINE.replace("VectorND", f"Vector{space[0]}").replace("ND", space)
    machine = machine.replace("SHAPE", shape).replace("UNIT", str(unit))
    agent = AGENT.replace("func _observe() -> Variant: return seconds", "") + ENDS_ON_1 + machine
    (tmp_path / "override.cfg").write_text(f'[physics]\n3d/physics_engine="{engine}"\n')
    command = game(main=PAIR, agent=agent, settings=f"settling_frames = {settling}")
    runs = []
    for other in (0, 1):
        with bridge.VectorEnv(launch=command, autoreset_mode="same_step") as envs:
            envs.reset()
            runs.append(np.array([envs.step([0, other])[0].copy() for _ in range(12)]) / unit)
    assert runs[0][-1, 0, 2] > 1
    if engine == "Jolt Physics":
        # Its solver starts afresh after frames that take no time, which moves a chain a little.
        assert runs[1][:, 0] == pytest.approx(runs[0][:, 0], abs=0.3)
    else:
        assert runs[1][:, 0] == pytest.approx(runs[0][:, 0], abs=1e-4)
        assert runs[1][:, 1, 3].max() < 1


def test_after_a_restart_callbacks_find_the_tree_unpaused_and_may_set_process_modes(game):
    callbacks = """
func _act(given: Variant) -> void:
    action = given
    acts += int(not get_tree().paused)
    if episode.steps == 4: process_mode = PROCESS_MODE_DISABLED
func _info() -> Dictionary: return {"acts": acts, "mode": process_mode}
"""
    command = game(main=PAIR, agent=AGENT + ENDS_ON_1 + callbacks)
    with bridge.VectorEnv(launch=command, autoreset_mode="same_step") as envs:
        envs.reset()
        info = [envs.step([0, 1])[4] for _ in range(5)][-1]
    assert (info["acts"].tolist(), info["mode"].tolist()) == ([5, 5], [4, 0])


def test_a_default_timer_repeats_under_one_seed(game):
    timed = """
        var timer := Timer.new()
        func _ready() -> void:
            add_child(timer)
            timer.timeout.connect(add_reward.bind(1.0))
        func _reset() -> void: timer.start(0.21)
    """
    with bridge.GymEnv(launch=game(main=AGENT + ACT + textwrap.dedent(timed))) as env:
        runs = [env.reset(seed=0) and [env.step(0)[1] for _ in range(60)] for _ in range(3)]
    assert runs[0] == runs[1] == runs[2]
    assert sum(runs[0]) == (2 + 60 * 4) / 60 // 0.21


def test_with_no_trainer_agents_need_no_slots_and_a_fault_stops_only_its_own(game):
    main = """
        extends Node
        const Agent := preload("agent.gd")
        var frames := 0
        func _ready() -> void: add_child(Agent.new())
        func _physics_process(_delta: float) -> void:
            frames += 1
            if frames == 10:
                for behavior: String in ["agent", "stranger", "broken"]:
                    var agent: Node = Broken.new() if behavior == "broken" else Agent.new()
                    agent.behavior = behavior
                    add_child(agent)
            if frames == 110:
                print(JSON.stringify({"acts": get_children().map(func(one: Node) -> int: return one.acts)}))
        class Broken:
            extends Agent
            func _controls() -> Variant: return "left"
    """
    result = run(game(*OFFLINE, main=main, agent=AGENT + ACT))
    assert result.returncode == 0
    assert '{"acts":[27,25,24,0]}' in result.stdout
    assert result.stdout.count("its _controls() must hold only numbers") == 1


def test_with_no_trainer_decisions_are_spread_over_the_frames_of_a_step(game):
    main = """
        extends Node
        func _ready() -> void:
            for _index in 8: add_child(preload("agent.gd").new())
    """
    act = 'func _act(_action: Variant) -> void: print(JSON.stringify({"frame": Engine.get_physics_frames()}))\n'
    frames = [line["frame"] for line in json_lines(game(*OFFLINE, main=main, agent=AGENT + act))]
    assert set(np.unique(frames, return_counts=True)[1]) == {2}


MATCH = """
    extends Node
    static var loads := 0
    func _ready() -> void:
        loads += 1
        var arena := Referee.new()
        add_child(arena)
        add_child(preload("agent.gd").new())
        if WHEN == "ended": arena.episode_ended.connect(func(_how: int) -> void: get_tree().reload_current_scene())
    class Referee:
        extends "res://addons/envbridge/env_arena.gd"
        var frames := 0
        func _reset() -> void:
            if WHEN == "reset" and frames: get_tree().reload_current_scene()
        func _completion() -> Completion:
            frames += 1
            add_team_reward("", 1.0)
            if frames == 10: print(JSON.stringify({"steps": episode.steps}))
            return Completion.TERMINATED if frames >= 10 else Completion.RUNNING
        func _info() -> Dictionary: return {"loads": get_parent().loads}
"""


@pytest.mark.parametrize("when", ["ended", "reset"])
def test_with_no_trainer_a_rematch_may_reload_the_scene(game, when):
    lines = json_lines(game(*OFFLINE, main=MATCH.replace("WHEN", repr(when)), agent=AGENT + ACT))
    assert len(lines) > 8
    assert all(line["steps"] >= 2 for line in lines)


@pytest.mark.parametrize("period", [4, 5, 8], ids=["just in time to settle", "in the last frame", "early in the step"])
@pytest.mark.parametrize(("when", "mode"), [("ended", "next_step"), ("ended", "same_step"), ("reset", "same_step")])
def test_with_a_trainer_a_rematch_may_reload_the_scene(game, when, mode, period):
    endings = []
    command = game(main=MATCH.replace("WHEN", repr(when)), agent=AGENT + ACT, settings=f"decision_period = {period}")
    with bridge.Fleet(launch=command, autoreset_mode=mode) as fleet:
        fleet.reset(seed=0)
        while len(endings) < 4:
            update = fleet.step({"agent": [0]})
            for rows in update.arenas():
                if rows.ended.any():
                    (last,) = [one for one in update.agents() if one.ended.any()]
                    endings.append((rows.info["loads"][0], last.terminated[0], last.totals.returns[0]))
        assert len(fleet.step({"agent": [0]}).agents()) == len(fleet.reset(seed=0).agents()) == 1
    assert endings == [(load, True, 10) for load in (1, 2, 3, 4)]


def test_arenas_that_end_in_different_frames_of_a_step_each_pay_exactly_their_own(game):
    main = """
        extends Node
        func _ready() -> void:
            for length in range(1, 9):
                var field := Node.new()
                field.add_child(Referee.new(length))
                field.add_child(preload("agent.gd").new())
                add_child(field)
        class Referee:
            extends "res://addons/envbridge/env_arena.gd"
            var length: int
            var frames := 0
            func _init(of_length: int) -> void: length = of_length
            func _reset() -> void: frames = 0
            func _completion() -> Completion:
                frames += 1
                add_team_reward("", 100.0)
                return Completion.TERMINATED if frames == length else Completion.RUNNING
    """
    agent = f"{AGENT}{ACT}func _reward() -> float: return 1.0\n"
    returns = {slot: [] for slot in range(8)}
    with bridge.Fleet(launch=game(main=main, agent=agent), autoreset_mode="same_step") as fleet:
        fleet.reset()
        for _ in range(6):
            for rows in fleet.step({"agent": [0] * 8}).agents():
                if rows.ended.any():
                    for slot, total in zip(rows.ids[rows.ended], rows.totals.returns[rows.ended], strict=True):
                        returns[slot].append(total)
    assert returns == {slot: [101 * (slot + 1)] * (6 if slot < 4 else 3) for slot in range(8)}


def test_with_no_trainer_resetting_may_reload_the_scene(game):
    level = """
        func _ready() -> void: get_node("/root/Bridge").resetting.connect(reload)
        func reload(_options: Dictionary) -> void: get_tree().reload_current_scene()
        func _act(_action: Variant) -> void: print(JSON.stringify({"steps": episode.steps}))
    """
    assert json_lines(game(*OFFLINE, main=AGENT + textwrap.dedent(level)))[-1]["steps"] > 40


def test_with_no_trainer_a_bridge_may_be_in_the_scene_that_is_reloaded(game):
    main = MATCH.replace("WHEN", "'ended'").replace("loads += 1", 'add_child(preload("own.gd").new())')
    result = run(game(*OFFLINE, main=main, agent=AGENT + ACT, own=BRIDGE, bridge="extends Node"))
    assert result.stdout.count('{"steps":3}') > 8
    assert "ERROR" not in result.stdout
    assert "leaked" not in result.stdout


def test_agents_that_a_trainer_had_no_slots_for_play_once_it_has_left(game):
    main = """
        extends Node
        func _ready() -> void:
            add_child(preload("agent.gd").new())
            get_node("/root/Bridge").trainer_connected.connect(func() -> void: add_child(preload("agent.gd").new()))
        func _physics_process(_delta: float) -> void:
            if get_child_count() == 2 and get_child(0).episode.steps == 10:
                print(JSON.stringify({"acts": get_child(1).acts}))
                get_tree().quit()
    """
    with bridge.Server("127.0.0.1:0", tcp_address="127.0.0.1:0") as server, ThreadPoolExecutor() as pool:
        playing = pool.submit(run, game(main=main, agent=AGENT + ACT), ENVBRIDGE_TCP_ADDRESS=server.tcp_address)
        with bridge.Fleet(server) as fleet, pytest.raises(SimulatorError, match="no free slot"):
            fleet.reset()
        server.close()
        assert re.search(r'{"acts":(9|10)}', playing.result().stdout)


def test_a_menu_may_come_first(game):
    menu = """
        extends Node
        func _ready() -> void:
            await get_tree().create_timer(0.3).timeout
            get_tree().change_scene_to_file("res://level.tscn")
    """
    assert step_lengths(game(main=menu, level=AGENT + ACT), 2)[0] == pytest.approx([4, 4])


SCORE_BOARD = """
    extends Node
    var label: Label
    func _ready() -> void: add_child(preload("agent.gd").new())
    func _physics_process(_delta: float) -> void: label.text = "0"
"""


def test_a_script_error_outside_the_agents_is_a_counted_warning(game, caplog):
    assert step_lengths(game(main=SCORE_BOARD, agent=AGENT + ACT), 5)[0] == pytest.approx([4] * 5)
    assert "10 script errors outside the agents' code so far" in caplog.text
    assert "res://main.gd:5" in caplog.text


def test_a_strict_bridge_fails_the_step_for_it(game):
    with pytest.raises(SimulatorError, match=r"script error in _physics_process \(res://main.gd:5\)"):
        step_lengths(game(main=SCORE_BOARD, agent=AGENT + ACT, settings="strict = true"))


@pytest.mark.parametrize(
    "code", ["func _reward() -> float: return Rules.pay([])", "func _process(_d: float) -> void: Rules.pay([])"]
)
def test_a_script_error_in_what_an_agent_calls_fails_the_step(game, code):
    rules = "extends Node\nstatic func pay(prizes: Array) -> float: return prizes[0]\n"
    with pytest.raises(SimulatorError, match=r"script error in pay \(res://rules.gd:2\)"):
        step_lengths(game(main=f'{AGENT}{ACT}const Rules := preload("rules.gd")\n{code}\n', rules=rules))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("func _reward(): if acts < 3: return 1", r"/root/main: its _reward\(\) must return a number"),
        ("func _info(): if acts < 3: return {}", "script error in agent_rows"),
    ],
)
def test_a_callback_with_no_type_that_forgets_to_return_fails_the_step(game, code, words):
    with bridge.GymEnv(launch=game(main=f"{AGENT}{ACT}{code}\n")) as env:
        env.reset()
        env.step(0)
        env.step(0)
        with pytest.raises(SimulatorError, match=words):
            env.step(0)


def test_exports_with_no_initial_value_are_parameters(game):
    exports = """
        @export_enum("Warrior", "Magician") var role: String
        @export_enum("Slow:30", "Fast:200") var speed: int
        @export_range(1, 10) var lives: int
        @export_range(0.5, 2.0) var size
        func _enter_tree() -> void: get_node("/root/Bridge").parameter_node = self
        func _info() -> Dictionary: return {"all": [role, speed, lives, size]}
    """
    with bridge.GymEnv(launch=game(main=AGENT + ACT + textwrap.dedent(exports))) as env:
        assert env.reset()[1]["all"] == ["", 0, 0, 0.0]
        env.set_parameters({"role": "Magician", "speed": 200, "lives": 3, "size": 1.5})
        assert env.reset()[1]["all"] == ["Magician", 200, 3, 1.5]


def test_a_paused_tree_is_named(game):
    with pytest.raises(SimulatorError, match="the scene tree is paused"):
        step_lengths(game(main=f"{AGENT}func _act(_action: Variant) -> void: get_tree().paused = true\n"))


def test_a_missing_act_is_named(game, caplog):
    step_lengths(game(main=AGENT), 1)
    assert "/root/main has no _act(action)" in caplog.text


def test_a_project_that_was_never_imported_is_named(game):
    with pytest.raises(SimulatorExitedError, match=r"res://main.gd did not load, and the project was never imported"):
        bridge.Fleet(launch=game(main="extends EnvAgent\n"))


def test_an_agent_that_leaves_the_tree_in_its_own_callback_keeps_that_frames_reward_and_ending(game):
    callbacks = """
func _reward() -> float:
    if get_index() != 0 or acts < 2 or get_parent().get_child_count() < 2: return 0.0
    get_parent().remove_child(self)
    queue_free()
    return 5.0
func _completion() -> Completion: return Completion.RUNNING if is_inside_tree() else Completion.TERMINATED
"""
    with bridge.Fleet(launch=game(main=PAIR, agent=AGENT + ACT + callbacks)) as fleet:
        fleet.reset()
        fleet.step({"agent": [0, 0]})
        (last,) = [rows for rows in fleet.step({"agent": [0, 0]}).agents() if rows.ended.any()]
    assert (last.rewards[0], last.terminated[0]) == (5, True)
