"""Lays out a report's plots, which the page draws as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bridge.evaluation import wording
from bridge.evaluation.report import ReportData
from bridge.protocol.tensors import Array

WIDTH = 520
HEIGHT = 300
# The edges of the area that holds the marks.
LEFT = 68
RIGHT = 500
TOP = 12
BOTTOM = 252
RATING_WIDTH = 416
MAX_DOTS = 2000
MAX_SCENARIOS = 20

# How many fit along an axis.
_LABEL_CHARACTERS = 66


class Axis:
    """Maps values to pixels, between round numbers."""

    def __init__(self, title: str, values: Sequence[float], pixels: tuple[int, int], *, whole: bool = False) -> None:
        low = min(values)
        high = max(values)
        if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-9):
            low -= abs(low) / 10 or 1
            high += abs(high) / 10 or 1
        power = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= (high - low) / 6)
        step = max(step, 1) if whole else step
        marks = [index * step for index in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
        self.title = title
        self.ends = (marks[0], marks[-1])
        self._pixels = pixels
        self.ticks = [(self(mark), f"{mark:,.10g}") for mark in marks]

    def __call__(self, value: float) -> float:
        """A value's pixel. One beyond the ends gets the nearest end's."""
        return round(float(np.interp(value, self.ends, self._pixels)), 1)


@dataclass
class Plot:
    """Marks in pixels. Each ends with its style, and its tooltip."""

    title: str
    x: Axis
    y: Axis
    boxes: list[tuple[float, float, float, float, str, str]] = field(default_factory=list)
    lines: list[tuple[float, float, float, float, str, str]] = field(default_factory=list)
    dots: list[tuple[float, float, str, str]] = field(default_factory=list)

    def box(self, xs: Sequence[float], ys: Sequence[float], style: str, tip: str) -> None:
        """A rectangle between two values on each axis."""
        left, right = map(self.x, xs)
        bottom, top = map(self.y, ys)
        self.boxes.append((left, top, round(right - left, 1), round(bottom - top, 1), style, tip))

    def level(self, y: float, interval: Sequence[float] | None, style: str) -> None:
        """A line across the plot, on a band."""
        self.lines.append((LEFT, self.y(y), RIGHT, self.y(y), style, f"mean {wording.number(y)}"))
        if interval:
            self.box((-math.inf, math.inf), interval, f"{style} band", f"95% interval {wording.interval(interval)}")


def _plot(title: str, x: tuple[str, Sequence[float]], y: tuple[str, Sequence[float]], whole: str = "") -> Plot:
    return Plot(title, Axis(*x, (LEFT, RIGHT), whole="x" in whole), Axis(*y, (BOTTOM, TOP), whole="y" in whole))


def rating_axis(report: ReportData) -> Axis:
    """The scale beside a tournament's ratings."""
    ends = [end for one in report["ratings"] for end in one["interval"]]
    return Axis("Rating", ends or [0], (20, RATING_WIDTH - 20), whole=True)


def plots(report: ReportData) -> list[Plot]:
    """The plots of an evaluation's page."""
    if not report["episodes"]:
        return []
    baseline = report["baseline"] if report["baseline"] and report["baseline"]["episodes"] else None
    series = {"own": report, **({"other": baseline} if baseline else {})}
    found = [_by_seed(series), _histogram(series, "return"), _histogram(series, "length")]
    if 1 < len(report["scenarios"]) <= MAX_SCENARIOS:
        found.append(_by_scenario(series))
    return [*found, _gains(report)] if baseline and baseline["pairs"] else found


def _thinned(episodes: list[ReportData]) -> list[ReportData]:
    """An even sample, drawn at random because seeds may cycle through the scenarios."""
    return [episodes[index] for index in np.sort(np.random.default_rng(0).permutation(len(episodes))[:MAX_DOTS])]


def _scatter(title: str, what: str, series: dict[str, ReportData]) -> Plot:
    episodes = [episode for one in series.values() for episode in one["episodes"]]
    ends = [end for one in series.values() for end in one["return_interval"] or ()]
    # Counted from the first, because a float cannot tell large seeds apart.
    first = min(one["seed"] for one in episodes)
    numbers = [0, 1] + [one["seed"] - first for one in episodes]
    x_title = f"Seed minus {first}" if first else "Seed"
    plot = _plot(title, (x_title, numbers), (what, [one["return"] for one in episodes] + ends), "x")
    for style, one in reversed(series.items()):
        plot.level(one["mean_return"], one["return_interval"], style)
        for episode in _thinned(one["episodes"]):
            tip = f"seed {episode['seed']}: {wording.number(episode['return'])}"
            plot.dots.append((plot.x(episode["seed"] - first), plot.y(episode["return"]), style, tip))
    return plot


def _by_seed(series: dict[str, ReportData]) -> Plot:
    return _scatter("Each episode's return, with the mean and its 95% interval", "Return", series)


def _gains(report: ReportData) -> Plot:
    baseline = report["baseline"]
    theirs = {(one["scenario"], one["seed"]): one["return"] for one in baseline["episodes"]}
    episodes = []
    for one in report["episodes"]:
        key = (one["scenario"], one["seed"])
        if key in theirs:
            episodes.append({"seed": one["seed"], "return": one["return"] - theirs[key]})
    gains = {
        "episodes": episodes,
        "mean_return": baseline["mean_difference"],
        "return_interval": baseline["difference_interval"],
    }
    return _scatter("Gain over the baseline on the same seed", "Return minus the baseline's", {"own": gains})


def _histogram(series: dict[str, ReportData], key: str) -> Plot:
    values = {style: [episode[key] for episode in one["episodes"]] for style, one in series.items()}
    everything = [value for some in values.values() for value in some]
    edges = _edges(everything, whole=key == "length")
    marks = edges[[0, -1]].tolist()
    counts = {style: np.histogram(np.clip(some, *marks), edges)[0].tolist() for style, some in values.items()}
    tallest = max(max(some) for some in counts.values())
    whole = "xy" if key == "length" else "y"
    plot = _plot(f"Episodes by {key}", (key.capitalize(), marks), ("Episodes", [0, tallest]), whole)
    for style, some in reversed(counts.items()):
        for index in np.flatnonzero(some):
            span = edges[index : index + 2].tolist()
            plot.box(span, (0, some[index]), f"{style} bar", f"{some[index]} from {wording.interval(span)}")
    return plot


def _edges(values: Sequence[float], *, whole: bool) -> Array:
    bars = min(30, 2 + 2 * math.isqrt(len(values)))
    if not whole:
        return np.linspace(*Axis("", values, (0, 1)).ends, bars + 1)
    # Each bar holds equally many whole numbers.
    width = math.ceil((max(values) - min(values) + 1) / bars)
    return np.arange(min(values), max(values) + width + 1, width) - 0.5


def _by_scenario(series: dict[str, ReportData]) -> Plot:
    count = len(series["own"]["scenarios"])
    played = [
        (index + 1 + 0.08 * shift * (len(series) > 1), style, one)
        for shift, (style, whole) in zip((-1, 1), series.items(), strict=False)
        for index, one in enumerate(whole["scenarios"])
        if one["episode_count"]
    ]
    heights = [end for *_, one in played for end in one["return_interval"] or [one["mean_return"]]]
    names = series["own"]["scenarios"][0]["parameters"]
    plot = _plot("Mean return by scenario, with 95% intervals", (", ".join(names), [0, count + 1]), ("Return", heights))
    plot.x.ticks = [(plot.x(index + 1), _label(one, count)) for index, one in enumerate(series["own"]["scenarios"])]
    for x, style, one in played:
        tip = f"{wording.assignments(one['parameters'])}: {wording.number(one['mean_return'])}"
        plot.dots.append((plot.x(x), plot.y(one["mean_return"]), f"{style} large", tip))
        ends = one["return_interval"]
        if ends:
            plot.lines.append((plot.x(x), plot.y(ends[0]), plot.x(x), plot.y(ends[1]), style, wording.interval(ends)))
    return plot


def _label(scenario: ReportData, count: int) -> str:
    text = ", ".join(map(str, scenario["parameters"].values()))
    room = _LABEL_CHARACTERS // (count + 1)
    return text if len(text) <= room else text[: room - 1] + "…"
