"""Draws how long each optimizer took on each model."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = ["#9aa0a6", "#1a73e8", "#e8a33d", "#c5513f"]


def draw(seconds: Mapping[str, Mapping[str, float | None]], path: Path) -> None:
    """`seconds` is by model and then by optimizer, with None for one that ran out of time."""
    figure = Figure(figsize=(8, 1 + 0.95 * len(seconds)), layout="constrained")
    axes = figure.subplots()
    for row, by_optimizer in enumerate(seconds.values()):
        for place, (name, time) in enumerate(by_optimizer.items()):
            if time is None:
                continue
            height = row + (place - 1.5) / 5
            axes.plot(time, height, "o", color=COLOURS[place], label=None if row else name)
            offset = {"xytext": (7, -3), "textcoords": "offset points"}
            axes.annotate(f"{time:.3g}", (time, height), fontsize=8, **offset)
        axes.axhline(row + 0.5, color="#dddddd", linewidth=0.8)
    axes.set_yticks(range(len(seconds)), list(seconds))
    axes.set(xscale="log", ylim=(len(seconds) - 0.5, -0.5))
    axes.set_xlabel("seconds to read, optimize and write")
    axes.margins(x=0.08)
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    figure.savefig(path, dpi=110)
