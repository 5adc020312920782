"""Runs a weights file for one agent as docs/reference/policy-files.md says, in plain loops and with no envbridge."""

import itertools
import math

ACTIVATIONS = {"identity": lambda value: value, "tanh": math.tanh, "relu": lambda value: max(value, 0)}
POOLS = {"sum": sum, "max": max, "mean": lambda values: sum(values) / len(values)}


def act(file, observation, masks, state):
    """Observation, masks and the result are flat lists by key. `state` is a list, empty at an episode's start."""
    values = run_layers(file["layers"], encode(file["inputs"], observation), state)
    outputs = iter(values)
    actions = file["actions"] if file["version"] == 2 else [{"key": "", **file["action"]}]
    return {action["key"]: decode(action, outputs, masks.get(action["key"])) for action in actions}


def encode(inputs, leaves):
    values = []
    for entry in inputs:
        if entry["kind"] == "entities":
            values += entities(entry, leaves)
        elif entry["kind"] == "image":
            values += image(entry, leaves[entry["key"]])
        elif entry["kind"] == "choices":
            for value, size, start in zip(leaves[entry["key"]], entry["sizes"], entry["starts"], strict=True):
                values += [float(place == value - start) for place in range(size)]
        else:
            clip = entry["clip"] or math.inf
            for value, mean, std in zip(leaves[entry["key"]], entry["mean"], entry["std"], strict=True):
                values.append(min(max((value - mean) / std, -clip), clip))
    return values


def image(entry, pixels):
    shape = entry["shape"] if len(entry["shape"]) == 3 else [*entry["shape"], 1]
    is_first = entry["channels_first"] and len(entry["shape"]) == 3
    channels, height, width = shape if is_first else (shape[2], shape[0], shape[1])
    x = {}
    for c, row, column in grid(channels, height, width):
        place = (c * height + row) * width + column if is_first else (row * width + column) * channels + c
        x[c, row, column] = (pixels[place] - entry["mean"][c]) / entry["std"][c]
    for layer in entry["convolutions"]:
        weights, stride, padding = layer["weights"], layer["stride"], layer["padding"]
        kernel = len(weights[0]), len(weights[0][0]), len(weights[0][0][0])
        height = (height + 2 * padding - kernel[1]) // stride + 1
        width = (width + 2 * padding - kernel[2]) // stride + 1
        y = {}
        for o, row, column in grid(len(weights), height, width):
            total = layer["biases"][o]
            for c, i, j in grid(*kernel):
                total += weights[o][c][i][j] * x.get((c, row * stride + i - padding, column * stride + j - padding), 0)
            y[o, row, column] = ACTIVATIONS[layer["activation"]](total)
        x = y
    return run_layers(entry["layers"], list(x.values()))


def entities(entry, leaves):
    rows = []
    for index in range(leaves[entry["key"] + "/length"][0]):
        item = {}
        for part in entry["inputs"]:
            size = part["size"] if part["kind"] == "numbers" else len(part["sizes"])
            item[part["key"]] = leaves[entry["key"] + "/items" + part["key"]][index * size : (index + 1) * size]
        rows.append(run_layers(entry["layers"], encode(entry["inputs"], item)))
    if rows:
        return [POOLS[pool](column) for pool in entry["pools"] for column in zip(*rows, strict=True)]
    unlayered = sum(part["size"] if part["kind"] == "numbers" else sum(part["sizes"]) for part in entry["inputs"])
    return [0] * len(entry["pools"]) * (len(entry["layers"][-1]["biases"]) if entry["layers"] else unlayered)


def run_layers(layers, x, h=None):
    for layer in layers:
        if layer.get("kind") != "gru":
            x = [ACTIVATIONS[layer["activation"]](total) for total in affine(layer["weights"], layer["biases"], x)]
            continue
        size = layer["size"]
        h[:] = h or [0] * size
        a = affine(layer["input_weights"], layer["input_biases"], x)
        b = affine(layer["state_weights"], layer["state_biases"], h)
        for i in range(size):
            reset = 1 / (1 + math.exp(-a[i] - b[i]))
            update = 1 / (1 + math.exp(-a[size + i] - b[size + i]))
            candidate = math.tanh(a[2 * size + i] + reset * b[2 * size + i])
            h[i] = (1 - update) * candidate + update * h[i]
        x = h
    return x


def decode(action, outputs, mask):
    if action["kind"] == "choices":
        allowed = iter(mask or itertools.repeat(True))
        chosen = []
        for size, start in zip(action["sizes"], action["starts"], strict=True):
            scores = [score if next(allowed) else -math.inf for score in itertools.islice(outputs, size)]
            chosen.append(start + scores.index(max(scores)))
        return chosen
    values = list(itertools.islice(outputs, math.prod(action["shape"])))
    if action["kind"] == "flags":
        return [int(value > 0) for value in values]
    if action["low"] is not None:
        values = [min(max(value, action["low"][i]), action["high"][i]) for i, value in enumerate(values)]
    return [math.floor(value + 0.5) for value in values] if action["kind"] == "integers" else values


def affine(weights, biases, x):
    return [biases[o] + sum(row[i] * x[i] for i in range(len(x))) for o, row in enumerate(weights)]


def grid(*lengths):
    return itertools.product(*map(range, lengths))
