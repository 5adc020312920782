"""The C++ SDK runs weights files as Python does, and says what is wrong with one that it cannot run."""

import copy
import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import bridge
from bridge.errors import UsageError
from bridge.policies.formats.weights_file import parse_weights, weights_text
from bridge.policies.keys import leaves_of
from bridge.protocol.spec import BehaviorSpec
from tests.cpp.policy_cases import assert_same_actions, case, run, step
from tests.policies.networks import IMAGES, behavior_for, full_network, masks_for, observations_for
from tests.policies.test_network import perceptron
from tests.support.pages import ROOT

pytestmark = pytest.mark.heavy

SAMPLES = ROOT / "tests" / "samples"
FULL = json.loads((SAMPLES / "export" / "weights-v2.json").read_bytes())
PLAYED = json.loads((SAMPLES / "export" / "actions-v2.json").read_bytes())
STEPS = [step(one["observation"], one["masks"]) for one in PLAYED]
SMALL = SAMPLES / "training" / "weights-v1.json"
CAR = BehaviorSpec("car", spaces.Dict(position=spaces.Box(-9, 9, (2,)), gear=spaces.Discrete(2)), spaces.Discrete(3), 1)


def first_row(batch):
    return {key: leaf[0] for key, leaf in leaves_of(batch).items() if leaf is not None}


def played_in_python(text, behavior, batches, seeds):
    """The steps for C++, and Python's actions. An episode takes eight steps."""
    act = replace(parse_weights(text.encode()), samples=seeds[0] is not None).bind(behavior)
    steps, actions, state = [], [], None
    for number, ((observations, masks), seed) in enumerate(zip(batches, seeds, strict=True)):
        begins = number % 8 == 0
        state = None if begins else state
        if seed is not None:
            action, state = act(observations, masks, state, np.array([seed], np.uint64))
        elif "gru" in text:
            action, state = act(observations, masks, state)
        else:
            action = act(observations, masks)
        allowed = None if masks is None else first_row(masks)
        steps.append(step(first_row(observations), allowed, "" if seed is None else seed, begins))
        actions.append(first_row(action))
    return steps, actions


@pytest.mark.parametrize("samples", [False, True], ids=["likeliest", "sampled"])
@pytest.mark.parametrize(("image", "memory"), [*((image, True) for image in IMAGES), ("last", False)])
def test_every_part_of_a_network_gives_pythons_actions(tmp_path, image, memory, samples):
    chance = np.random.default_rng(1)
    text = weights_text(full_network(3, image, memory))
    batches = [(observations_for(chance, 1, image), masks_for(chance, 1)) for _ in range(40)]
    seeds = [int(chance.integers(2**64, dtype=np.uint64)) if samples else None for _ in batches]
    steps, expected = played_in_python(text, behavior_for(image), batches, seeds)
    (outcome,) = run(tmp_path, [case(text, behavior_for(image), steps)])
    assert_same_actions(outcome, expected)
    assert outcome.warnings == []


@pytest.mark.parametrize(
    "action_space",
    [spaces.Box(-1, 1, (2, 2)), spaces.Discrete(4, start=-2), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)],
    ids=repr,
)
def test_version_1_gives_pythons_actions(tmp_path, action_space):
    # JSON escapes the first name, and a pointer the second.
    seen = spaces.Dict({"Łódź \U0001f41d": spaces.Box(-9, 9, (3,), np.float64), "a/b": spaces.MultiDiscrete([2, 3])})
    behavior = BehaviorSpec("agent", seen, action_space, 1)
    text = weights_text(perceptron(behavior))
    assert json.loads(text)["version"] == 1
    seen.seed(0)
    batches = [({key: leaf[None] for key, leaf in seen.sample().items()}, None) for _ in range(20)]
    steps, expected = played_in_python(text, behavior, batches, [None] * 20)
    assert_same_actions(*run(tmp_path, [case(text, behavior, steps)]), expected)


def test_the_frozen_samples_give_their_actions(tmp_path):
    several = SAMPLES / "export" / "behaviors-v2.json"
    bird = BehaviorSpec("bird", spaces.Discrete(3), spaces.Discrete(2), 1)
    places = [([9, 0], 0), ([0, -9], 1), ([-9, 9], 1)]
    full, small, chosen, absent = run(
        tmp_path,
        [
            case(SAMPLES / "export" / "weights-v2.json", behavior_for(), STEPS),
            case(SMALL, CAR, [step({"/position": place, "/gear": gear}) for place, gear in places]),
            case(several, bird, [step({"": 0})]),
            case(several, replace(bird, name="fish")),
        ],
    )
    assert_same_actions(full, [one["action"] for one in PLAYED])
    assert_same_actions(small, [{"": 0}, {"": 1}, {"": 2}])
    assert_same_actions(chosen, [{"": 1}])
    assert "trained for the behaviors 'agent', 'bird', and not for 'fish'" in absent.error


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    saved = [
        "\ufeff" + json.dumps(FULL, indent="\t").replace("\n", "\r\n") + "\r\n",
        json.dumps({"notes": [1, {"a": None}, 'a "word"\n'], **FULL}, separators=(",", ":"), sort_keys=True),
        re.sub(r'("stride": \d)', r"\1.0", re.sub(r"(-?\d+\.\d+)(?=[],])", r"\1E+0", json.dumps(FULL))),
    ]
    for outcome in run(tmp_path, [case(text, behavior_for(), STEPS) for text in saved]):
        assert_same_actions(outcome, [one["action"] for one in PLAYED])


def changed(path, value):
    document = copy.deepcopy(FULL)
    owner = document
    for key in path[:-1]:
        owner = owner[key]
    owner[path[-1]] = value
    return document


def test_a_damaged_file_is_refused_with_its_place(tmp_path):
    text = json.dumps(FULL)
    (tmp_path / "wide.json").write_text(text, encoding="utf-16")
    damage = [
        (tmp_path / "absent.json", "cannot read the weights file .*absent.json: No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "wide.json", "not whole JSON in UTF-8.* at byte 0"),
        (SAMPLES / "export" / "model-v1.onnx", "not whole JSON in UTF-8, as `envbridge export"),
        ("", "at byte 0, where the file ends"),
        (text[:5000], "at byte 5000, where the file ends"),
        (text + "}", "expected the end of the file"),
        ("[" * 100_000, "at most 64 levels of nesting"),
        ("[]", "the file must be an object"),
        (text.replace('"clip": 1.5', '"clip": NaN'), "expected a value"),
        (re.sub(r'"biases": \[[^,]*', '"biases": [1e99999999999999999999', text), "biases must be finite"),
        (changed(["format"], "\x1b[2J"), r"format must be 'envbridge-weights', but is '\?\[2J'"),
        (changed(["version"], 3), "it has version 3, and this SDK reads up to 2"),
        (changed(["inputs", 0, "kind"], "sound"), r"inputs\[0\].kind must be 'numbers' or "),
        (changed(["inputs", 0, "mean", 1], None), "mean must be 3 numbers, but is a list in which only some are"),
        (changed(["inputs", 0, "std", 1], 0), r"inputs\[0\].std must be above 0"),
        (changed(["inputs", 2, "shape"], [9999, 9999, 2]), "shape must be that of at most 16777216 values"),
        (changed(["inputs", 2, "convolutions", 0, "stride"], 0), r"convolutions\[0\].stride must be a whole number"),
        (changed(["inputs", 3, "pools"], ["median"]), r"inputs\[3\].pools must be"),
        (changed(["layers", 2, "weights", 1], [1]), r"layers\[2\].weights must be some by 6 numbers"),
        (changed(["layers", 0, "activation"], "gelu"), "activation must be 'identity' or 'tanh' or 'relu'"),
        (changed(["actions", 1, "shape"], [3]), "ends in the action's 13 outputs, not 12"),
        (changed(["actions", 1, "key"], "/aim"), "actions must be a list with no key twice"),
    ]
    outcomes = run(tmp_path, [case(policy, behavior_for(), STEPS[:1]) for policy, _ in damage])
    for outcome, (_, message) in zip(outcomes, damage, strict=True):
        assert re.search(message, outcome.error)
        assert outcome.actions == [
            {"/gear": [0], "/drive/0": [0, 0], "/drive/1": [0], "/buttons": [0, 0], "/aim": [0, -1]}
        ]


def places_in(node, path=()):
    """Every field, and the first item of each list."""
    if isinstance(node, list) and node and not isinstance(node[0], dict):
        node = node[:1]
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield (*path, key)
            yield from places_in(node[key], (*path, key))


def runs_in_python(document):
    try:
        parse_weights(json.dumps(document).encode()).bind(behavior_for())
    except UsageError:
        return False
    return True


def test_whatever_is_changed_it_is_refused_if_python_refuses_it(tmp_path):
    chance = random.Random(0)
    values = [None, True, 0, -1, 1, 2, 0.5, 2**24, 2**40, "", "/aim", "dense", [], [0], [[]], {}, [{}]]
    # The SDK does not read the fields that only an export to ONNX needs.
    for_onnx = re.compile(r"'dtype'|'limit'|'inputs', [01], 'shape'")
    places = [path for path in places_in(FULL) if not for_onnx.search(repr(path))]
    documents = [changed(path, chance.choice(values)) for path in places]
    outcomes = run(tmp_path, [case(document, behavior_for(), STEPS[:1]) for document in documents])
    for path, document, outcome in zip(places, documents, outcomes, strict=True):
        assert (not outcome.error) == runs_in_python(document), (path, outcome.error)
    assert {bool(outcome.error) for outcome in outcomes} == {True, False}


def with_parts(seen=(), done=(), **changes):
    """The behavior that FULL fits, with other parts. None takes a part away."""
    behavior = replace(behavior_for(), **changes)

    def merged(space, parts):
        return spaces.Dict([(key, part) for key, part in {**space, **dict(parts)}.items() if part is not None])

    return replace(
        behavior,
        observation_space=merged(behavior.observation_space, seen),
        action_space=merged(behavior.action_space, done),
    )


def test_spaces_that_do_not_fit_are_named(tmp_path):
    other_items = bridge.EntityList(spaces.Dict(kind=spaces.Discrete(3), place=spaces.Box(-9, 9, (2,))), 4)
    misfits = [
        (with_parts({"camera": None}), "an array of [7, 6, 2] as 'camera' in the observation of behavior 'agent'"),
        (with_parts({"camera": spaces.Box(0, 255, (2, 7, 6))}), "which has an array of [2, 7, 6]"),
        (with_parts({"enemies": spaces.Box(0, 1, (4, 3))}), "it needs a list of entities as 'enemies'"),
        (with_parts({"enemies": other_items}), "which has choices among [3] from [0]"),
        (with_parts(done={"gear": spaces.Box(-1, 1, (1,))}), "it needs 1 integers as 'gear'"),
        (with_parts(done={"buttons": spaces.MultiBinary(3)}), "which has 3 flags"),
        (with_parts(done={"horn": spaces.Discrete(2)}), "it has no output for 'horn'"),
    ]
    outcomes = run(tmp_path, [case(FULL, behavior) for behavior, _ in misfits])
    for outcome, (_, message) in zip(outcomes, misfits, strict=True):
        assert message in outcome.error


def test_a_longer_list_and_unread_leaves_fit_and_other_bounds_or_no_masks_warn(tmp_path):
    longer = bridge.EntityList(behavior_for().observation_space["enemies"].item_space, 9)
    steps = [{**one, "observation": {**one["observation"], "/score": [1]}} for one in STEPS]
    grown, other = run(
        tmp_path,
        [
            case(FULL, with_parts({"enemies": longer, "score": spaces.Discrete(2)}), steps),
            case(FULL, with_parts(done={"gear": spaces.Box(-1, 5, (1,), np.int64)}, has_masks=False)),
        ],
    )
    assert_same_actions(grown, [one["action"] for one in PLAYED])
    assert not other.error
    assert re.findall(r"(mask for|other bounds of) '(\S+)'", "".join(other.warnings)) == [
        ("mask for", "aim"),
        ("mask for", "drive/1"),
        ("other bounds of", "gear"),
    ]


def test_a_bad_request_is_named(tmp_path):
    seen, masks = PLAYED[0]["observation"], PLAYED[0]["masks"]
    mistakes = [
        (FULL, step({**seen, "/self/0": [1, 2]}, masks), "takes 3 values, but decision 1 wrote 2"),
        (FULL, step({**seen, "/self/0": np.array([1, 2, "NaN"], object)}, masks), "'agent' holds NaN"),
        (
            FULL,
            step({**seen, "/enemies/items/place": [np.inf, np.inf, np.inf, -np.inf] * 2}, masks),
            "the policy made NaN",
        ),
        (FULL, step(seen), "'drive/1' in the mask of behavior 'agent' takes 2 values"),
        (FULL, step(seen, {**masks, "/aim": [1, 1, 1, 0, 0]}), "the mask allows no choice for 'aim'"),
        (changed(["actions", 2, "std"], None), step(seen, masks, seed=0), "no std for 'drive/0'"),
    ]
    outcomes = run(tmp_path, [case(policy, behavior_for(), [STEPS[0], bad]) for policy, bad, _ in mistakes])
    for outcome, (*_, message) in zip(outcomes, mistakes, strict=True):
        assert message in outcome.error
