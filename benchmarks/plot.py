"""Draws medians as bars and ranges as whiskers. It runs in the peers' environment, which has matplotlib.

The input is JSON: for each panel's title, each side's values. The argument is the file to write.
"""

import json
import statistics
import sys

import matplotlib
from matplotlib.figure import Figure

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "same ids each time", "font.size": 9})
panels = json.load(sys.stdin)
figure = Figure(figsize=(2 + 3 * len(panels), 2.2), layout="constrained")
row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
for axes, (title, sides) in zip(row, panels.items(), strict=True):
    for side, values in sides.items():
        middle = statistics.median(values)
        whiskers = [[middle - min(values)], [max(values) - middle]]
        axes.barh(side, middle, xerr=whiskers, capsize=3, color="#2563eb" if side == "superagent" else "#9ca3af")
    axes.set_xlabel(title)
    axes.spines[["top", "right"]].set_visible(False)
row[0].invert_yaxis()
figure.savefig(sys.argv[1], metadata={"Date": None})
