"""Plots, drawn without a window or any global state."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BLUE, GREY = "#2f6bc4", "#a9b0bd"
# Labels come from users and models, so a dollar sign must not start mathematics.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}
_MOST_BARS = 10


@contextmanager
def panels(path: Path, count: int, width: float, height: float, columns: int = 2) -> Iterator[list[Any]]:
    """Yield `count` axes of this size in inches, and save them afterwards."""
    columns = min(columns, count)
    rows = -(-count // columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width * columns, height * rows), layout="constrained")
        yield [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
        figure.savefig(path, dpi=130)


def short(label: str, most: int = 36) -> str:
    return label if len(label) <= most else f"{label[: most - 1]}…"


def count_bars(path: Path, charts: dict[str, Counter[str]], unit: str) -> None:
    with panels(path, len(charts), 5, 2.8) as all_axes:
        for axes, (title, counts) in zip(all_axes, charts.items(), strict=True):
            shown = counts.most_common(_MOST_BARS)
            if rest := counts.total() - sum(count for _, count in shown):
                shown.append((f"{len(counts) - _MOST_BARS} others", rest))
            bars = axes.barh(range(len(shown)), [count for _, count in shown], color=BLUE)
            axes.bar_label(bars, fmt="{:,.0f}", padding=3)
            axes.set_yticks(range(len(shown)), [short(name.replace("_", " ")) for name, _ in shown])
            axes.set(title=title, xlabel=unit, ylim=(max(len(shown), 4) - 0.4, -0.6))
            axes.margins(x=0.15)
