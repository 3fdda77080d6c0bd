"""Small line charts side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

Lines = Mapping[str, Sequence[tuple[float, float]]]
PANELS_IN_A_ROW = 5


def plot_panels(path: Path, panels: Mapping[str, Lines], x_label: str, y_label: str, log_x: bool = False) -> None:
    columns, rows = min(PANELS_IN_A_ROW, len(panels)), -(-len(panels) // PANELS_IN_A_ROW)
    figure = Figure((2.4 * columns + 1.5, 2.4 * rows + 0.4), layout="constrained")
    all_axes = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=False):
        for name, points in lines.items():
            axes.plot(*zip(*points, strict=True), label=name, marker="o" if len(points) == 1 else None)
        axes.set(title=title, xscale="log" if log_x else "linear")
        axes.grid(alpha=0.3)
    for axes in all_axes[len(panels) :]:
        axes.set_visible(False)
    figure.supxlabel(x_label)
    figure.supylabel(y_label)
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=80)
