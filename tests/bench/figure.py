"""Draws the manual's figure of speeds from the last run of the speed benchmark."""

import json

from bench import common
from support import program

RESULTS = common.WORK / "speed.json"
FIGURE = program.ROOT / "docs/images/speed.svg"


def main():
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    results = json.loads(RESULTS.read_text())
    cores = max(row["cores"] for row in results["rows"])
    rows = [row for row in reversed(results["rows"]) if row["cores"] == cores]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10})
    page, axes = pyplot.subplots(figsize=(7.5, 1.1 + 0.36 * len(rows)), layout="constrained")
    names = [f"{row['shape']}, {row['genes']:,} genes" for row in rows]
    ratios = [row["ours"] / row["theirs"] for row in rows]
    bars = axes.barh(names, ratios, height=0.62, color="#2f6fb0", label="syncyte")
    axes.barh(names, 1, height=0.62, color="#e3a33b", label="scvi-tools at its best settings")
    axes.bar_label(bars, [common.times(ratio) for ratio in ratios], padding=4)
    axes.set(
        xlim=(0, 1.12 * max(ratios)),
        xlabel=f"Training speed on the same {cores} cores ({results['hardware']})",
    )
    axes.spines[["top", "right"]].set_visible(False)
    page.legend(loc="outside upper center", ncols=2, frameon=False)
    page.savefig(FIGURE, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    print(f"\nDrew {FIGURE}")


if __name__ == "__main__":
    main()
