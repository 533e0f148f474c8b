"""The result of `analyze` as a picture."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_LOOPS, _NO_LOOPS = "#1f5fa8", "#c8551b"
MOST_CURVES = 6


def draw(result: dict[str, Any], path: Path) -> None:
    figure = Figure((13, 4.2), dpi=120, layout="constrained")
    plain, looped, quality = figure.subplots(1, 3)
    hops = min(max((row["hops"] for row in result["sweep"]), default=5) or 5, MOST_CURVES)
    _response(plain, result["largest_eigenvalue"]["no_loops"], hops, "Without self-loops")
    _response(looped, result["largest_eigenvalue"]["loops"], hops, "With self-loops")
    plain.set_ylabel("Filter response, $(1 - λ)^K$")
    looped.legend(frameon=False, loc="lower left", ncols=2)
    _quality(quality, result)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    title = f"{result['graph']['name']}, version {result['graph']['version']}"
    if result["edge_homophily"] is not None:
        title += f": homophily {result['edge_homophily']:.2f} ({result['homophily_is']}), "
        title += f"against {result['chance_homophily']:.2f} by chance"
    figure.suptitle(title, fontweight="bold")
    image = BytesIO()  # so that a drawing that fails leaves an earlier file as it was
    figure.savefig(image, format=path.suffix[1:].lower())
    path.write_bytes(image.getvalue())


def _response(axes: Axes, largest: float, most_hops: int, title: str) -> None:
    """Below zero, a hop turns that part of the signal over."""
    spectrum = np.linspace(0, largest, 200)
    for hops in range(1, most_hops + 1):
        colour = colormaps["viridis"](0.85 * (hops - 1) / max(most_hops - 1, 1))
        axes.plot(spectrum, (1 - spectrum) ** hops, color=colour, label=f"K = {hops}")
    axes.axhline(0, color="0.6", linewidth=0.6)
    axes.axvspan(largest, 2.05, color="0.93")
    axes.axvline(largest, color="0.3", linestyle=":")
    axes.set(xlim=(0, 2.05), ylim=(-1.05, 1.05), title=f"{title}: λ up to {largest:.3f}")
    axes.set_xlabel("λ, eigenvalue of the normalised Laplacian")


def _quality(axes: Axes, result: dict[str, Any]) -> None:
    if not result["sweep"]:
        axes.text(0.5, 0.5, "No labels to validate on", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return
    for loops, label, style in ((True, "With", "o-"), (False, "Without", "s--")):
        rows = [row for row in result["sweep"] if (row["self_loops"] != "none") == loops]
        scores = [row["metrics"]["val"]["score"] for row in rows]
        colour, hops = _LOOPS if loops else _NO_LOOPS, [row["hops"] for row in rows]
        axes.plot(hops, scores, style, color=colour, label=f"{label} self-loops")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="K, hops", ylabel=f"Validation {result['metric']}", title="SGC by hop count")
    axes.grid(color="0.93")
    axes.legend(frameon=False)
