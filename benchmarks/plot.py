"""Draws what `benchmarks.step` printed: `python -m benchmarks.plot STEPS.jsonl PICTURE.png`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

COLOURS = {"python": "#1f6feb", "cpp": "#79b8ff", "bare": "#d0d7de"}
PEER_COLOUR = "#d1834b"


def main(source: str, picture: str) -> None:
    rows = [json.loads(line) for line in Path(source).read_text().splitlines()]
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    figure, panels = plt.subplots(2, 2, figsize=(10, 6.5), sharex=True, layout="constrained")
    for panel, workload in zip(panels.flat, workloads, strict=True):
        timed = sorted((row["median_us"], row["bridge"]) for row in rows if row["workload"] == workload)[::-1]
        families = [name.replace("-", " ").split()[0] for _, name in timed]
        names = [f"envbridge, {name}" if name.startswith(("python", "cpp")) else name for _, name in timed]
        bars = panel.barh(names, [time for time, _ in timed], color=[COLOURS.get(one, PEER_COLOUR) for one in families])
        panel.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
        panel.set(title=workload, xscale="log", xlim=(10, 4e5))
        panel.tick_params(labelsize=8)
        panel.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Microseconds a step (shorter is better)")
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
