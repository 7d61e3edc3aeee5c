"""Two datasets side by side, in the terminal and as a picture."""

import io
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich import box
from rich.table import Table

from adaptlam import files
from adaptlam.data.contrast import OWN_COVERAGE, Contrast, Difference, Quantity, Samples
from adaptlam.errors import InputError
from adaptlam.report import terminal
from adaptlam.report.dataset import show_dataset
from adaptlam.report.figures import BLUE, ORANGE
from adaptlam.report.wording import number

PICTURES = (".png", ".svg", ".pdf")
MAX_LINES, MAX_DOTS = 6, 1500
_SIDES = (("source", BLUE), ("target", ORANGE))


def _farthest(differences: list[Difference], most: int) -> list[int]:
    return sorted(range(len(differences)), key=lambda i: -differences[i].distance)[:most]


def _share(share: float | None) -> str:
    return "an unknown share" if share is None else f"{share:.0%}"


def show_contrast(contrast: Contrast) -> None:
    for role, summary in (("Target", contrast.target), ("Source", contrast.source)):
        named = {"name": f"{role}: {summary.name}", "warnings": ()}
        show_dataset(summary.model_copy(update=named))
    table = Table("", "Target", "Source", "Distance", box=box.SIMPLE_HEAD)
    groups = contrast.observations, contrast.actions
    rows = [group[i] for group in groups for i in _farthest(group, MAX_LINES)]
    left_out = sum(map(len, groups)) - len(rows)
    if contrast.target.has_rewards and contrast.source.has_rewards:
        rows += [contrast.rewards, contrast.returns]
    for row in (*rows, contrast.episode_lengths):
        scale = max(map(abs, (*row.target, *row.source)))
        sides = (" ± ".join(number(v, scale) for v in side) for side in (row.target, row.source))
        table.add_row(row.name, *sides, f"{row.distance:.2f} {'█' * round(10 * row.distance)}")
    console = terminal.console()
    console.print(table)
    console.print(
        "Distance is 0 for the same distribution and 1 for none in common."
        + f" {left_out:,} closer columns are not shown." * bool(left_out),
        style="dim",
    )
    console.print(
        f"The source covers {_share(contrast.target_covered)} of the target's observations, and "
        f"the target {_share(contrast.source_covered)} of the source's. Datasets that are alike "
        f"cover about {OWN_COVERAGE:.0%}."
    )
    terminal.show_warnings(console, contrast.warnings)


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in PICTURES:
        raise InputError(f"{path}: end the name with one of {', '.join(PICTURES)}.")


def draw_contrast(samples: Samples, contrast: Contrast, path: Path) -> None:
    """Coverage, and the columns that differ most."""
    shown = [samples.observations[i] for i in _farthest(contrast.observations, 2)]
    shown += [samples.actions[i] for i in _farthest(contrast.actions, 4 - len(shown))]
    if contrast.target.has_rewards and contrast.source.has_rewards:
        shown += [samples.rewards, samples.returns]
    shown.append(samples.lengths)
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    plots = list(figure.subplots(2, 4).flat)
    if samples.points[0].shape[1] > 1:
        _coverage(plots.pop(0), samples, contrast)
    for plot, quantity in zip(plots, shown, strict=False):
        _histogram(plot, quantity)
    for plot in figure.axes:
        plot.spines[["top", "right"]].set_visible(False)
    for plot in plots[len(shown) :]:
        plot.remove()
    handles = plots[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False, reverse=True)
    content = io.BytesIO()
    figure.savefig(content, format=path.suffix[1:].lower(), dpi=100)
    files.write(path, content.getvalue())


def _coverage(plot: Axes, samples: Samples, contrast: Contrast) -> None:
    target, source = (p[:: len(p) // MAX_DOTS + 1] for p in samples.standardised())
    both = np.concatenate([target, source])
    axes = np.linalg.svd(both - both.mean(axis=0), full_matrices=False)[2][:2]
    for points, (_, colour) in zip((source, target), _SIDES, strict=True):
        x, y = axes @ points.T
        plot.scatter(x, y, s=4, color=colour, alpha=0.35, linewidths=0)
    plot.set_title(f"{_share(contrast.target_covered)} of the target is covered", fontsize=10)
    plot.set(xlabel="observations, on two principal axes", xticks=[], yticks=[])


def _histogram(plot: Axes, quantity: Quantity) -> None:
    both = np.concatenate([quantity.target, quantity.source]).astype(np.float64)
    low, high = both.min(), both.max()
    few = (both % 1 == 0).all() and high - low < 40
    pad = 1e-6 * max(abs(low), abs(high), 1)
    edges = np.arange(low - 0.5, high + 1) if few else np.linspace(low - pad, high + pad, 31)
    for role, colour in _SIDES:
        values = getattr(quantity, role)
        shares = np.histogram(values, edges)[0] / len(values)
        plot.stairs(shares, edges, fill=True, color=colour, alpha=0.5, label=role)
    if few:
        plot.locator_params(axis="x", integer=True, min_n_ticks=1)
    plot.set_title(f"distance {quantity.difference().distance:.2f}", fontsize=10)
    plot.set_xlabel(quantity.name[:40], parse_math=False)
    plot.set_yticks([])
