"""Random networks that have every part, and observations for them."""

import numpy as np
from gymnasium import spaces

import bridge
from bridge.policies.actions import ChoicesAction, FlagsAction, NumbersAction
from bridge.policies.inputs import ChoicesInput, EntitiesInput, ImageInput, NumbersInput
from bridge.policies.layers import Convolution, Gru, Layer
from bridge.policies.network import Network
from bridge.protocol.spec import BehaviorSpec

FLOAT32 = np.dtype(np.float32)
INT64 = np.dtype(np.int64)
LIMIT = 4
IMAGES = {"last": (7, 6, 2), "first": (2, 7, 6), "grey": (3, 2)}


def weights(random, *shape):
    return (random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def dense(random, inputs, outputs, activation="tanh"):
    return Layer(weights(random, outputs, inputs), weights(random, outputs) / 3, activation)


def camera(random, image):
    channels = 1 if image == "grey" else 2
    convolutions = [
        Convolution(weights(random, 3, channels, 3, 2), weights(random, 3), stride=2, padding=1),
        Convolution(weights(random, 2, 3, 2, 2), weights(random, 2), activation="tanh"),
    ]
    scaling = random.uniform(50, 150, (2, channels))
    layers = [dense(random, 18, 4)] if image == "last" else []
    return ImageInput("/camera", IMAGES[image], np.dtype(np.uint8), image == "first", *scaling, convolutions, layers)


def full_network(seed=0, image="last", memory=True):
    random = np.random.default_rng(seed)
    item = [
        ChoicesInput("/kind", (), INT64, np.array([3]), np.array([1])),
        NumbersInput("/place", (2,), FLOAT32, np.array([0.5, -1]), np.array([2, 0.5])),
    ]
    inputs = [
        NumbersInput("/self/0", (3,), FLOAT32, random.normal(size=3), random.uniform(0.5, 2, 3), clip=1.5),
        ChoicesInput("/self/1", (), INT64, np.array([2]), np.array([0])),
        camera(random, image),
        EntitiesInput("/enemies", LIMIT, item, [dense(random, 5, 3)], ("mean", "max", "sum")),
    ]
    actions = [
        ChoicesAction((2,), np.array([3, 2]), np.array([0, -1]), masked=True, key="/aim"),
        FlagsAction((2,), key="/buttons"),
        NumbersAction((2,), (np.array([-0.5, -np.inf]), np.array([0.5, np.inf])), np.array([0.1, 2]), key="/drive/0"),
        ChoicesAction((), np.array([2]), np.array([0]), masked=True, key="/drive/1"),
        NumbersAction((1,), (np.array([-1]), np.array([1])), np.ones(1), whole=True, key="/gear"),
    ]
    gru = Gru(weights(random, 18, 8), weights(random, 18, 6), weights(random, 18), weights(random, 18))
    layers = [
        dense(random, sum(one.width for one in inputs), 8, "relu"),
        gru if memory else dense(random, 8, 6),
        dense(random, 6, sum(action.width for action in actions), "identity"),
    ]
    return Network(inputs, layers, actions)


def observations_for(random, rows, image="last"):
    items = {"kind": random.integers(1, 4, (rows, LIMIT)), "place": np.float32(random.normal(size=(rows, LIMIT, 2)))}
    return {
        "self": (np.float32(random.normal(size=(rows, 3))), random.integers(2, size=rows)),
        "camera": random.integers(256, size=(rows, *IMAGES[image]), dtype=np.uint8),
        "enemies": {"items": items, "length": random.integers(LIMIT + 1, size=rows)},
    }


def masks_for(random, rows):
    def one_forbidden(choices):
        return (np.arange(choices) != random.integers(choices + 1, size=(rows, 1))).astype(np.int8)

    aim = np.concatenate([one_forbidden(3), one_forbidden(2)], axis=1)
    return {"aim": aim, "buttons": None, "drive": (None, one_forbidden(2)), "gear": None}


def behavior_for(image="last", name="agent", has_masks=True):
    enemy = spaces.Dict(kind=spaces.Discrete(3, start=1), place=spaces.Box(-9, 9, (2,)))
    seen = {
        "self": spaces.Tuple([spaces.Box(-9, 9, (3,)), spaces.Discrete(2)]),
        "camera": spaces.Box(0, 255, IMAGES[image], np.uint8),
        "enemies": bridge.EntityList(enemy, LIMIT),
    }
    drive = spaces.Box(np.float32([-0.5, -np.inf]), np.float32([0.5, np.inf]))
    # Not in the network's order.
    done = [
        ("gear", spaces.Box(-1, 1, (1,), np.int64)),
        ("drive", spaces.Tuple([drive, spaces.Discrete(2)])),
        ("buttons", spaces.MultiBinary(2)),
        ("aim", spaces.MultiDiscrete([3, 2], start=[0, -1])),
    ]
    return BehaviorSpec(name, spaces.Dict(seen), spaces.Dict(done), 1, has_masks)
