"""Draw the README's chart from the race's table in benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent

race = (DOCS / "benchmarks.md").read_text("utf-8").split("## The race")[1].split("\n## ")[0]
rows = re.findall(r"^\| ([^|]+) \|(.+)\| \*\*([\d.]+)\*\* \|$", race, re.MULTILINE)

figure = Figure(figsize=(7, 0.27 * len(rows) + 1.1), layout="constrained")
ax = figure.subplots()
for place, (_, cells, mean) in enumerate(rows):
    shapes = [float(cell) for cell in re.findall(r"[\d.]+", cells)]
    ax.plot(shapes, [place] * len(shapes), "o", color="#b0b7bf", markersize=4)
    ax.plot(float(mean), place, "o", color="#0072b2", markersize=8)
ax.axvline(1, color="black", linewidth=0.8)
ax.axvline(5, color="#d55e00", linewidth=0.8, linestyle="--")
ax.set_xscale("log")
ax.set_xticks([1, 2, 5, 10, 20, 50, 100], [f"{x}×" for x in (1, 2, 5, 10, 20, 50, 100)])
ax.set_yticks(range(len(rows)), [name for name, *_ in rows])
ax.invert_yaxis()
ax.set_xlabel(
    "Speed over the fastest peer: each data shape (grey),\ntheir mean (blue), and the aim (dashed)"
)
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "images" / "speed.png", dpi=110)
