"""Tables 4 to 14 as Markdown and LaTeX, with the published figures beside the measured ones."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from slideseek.data_catalog.benchmark_entries import published_figures
from slideseek.tasks.evaluation.metrics import Metric
from slideseek.tasks.files import write_atomically

_Column = tuple[str, str, str]  # benchmark, subset, metric
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}"}


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[list[str]]
    note: str

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return (
                "| " + " | ".join(re.sub(r"([\\|`*_<>\[\]])", r"\\\1", " ".join(cell.split())) for cell in cells) + " |"
            )

        return "\n".join(
            [
                f"## {self.name}",
                "",
                line(self.header),
                "|" + " --- |" * len(self.header),
                *map(line, self.rows),
                "",
                line([self.note])[2:-2],
                "",
            ]
        )

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\~^&%$#_{}\[]", lambda mark: _LATEX.get(mark[0], "\\" + mark[0]), text)

        head, *body = (" & ".join(map(escaped, cells)) + r" \\" for cells in (self.header, *self.rows))
        opening = [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            r"\hline",
            head,
            r"\hline",
        ]
        return "\n".join(
            [
                *opening,
                *body,
                r"\hline",
                r"\end{tabular}",
                rf"\caption{{{escaped(f'{self.name}. {self.note}')}}}",
                r"\end{table}",
                "",
            ]
        )


def cell_text(metric: Metric | None) -> str:
    if metric is None:
        return "-"
    partial = f" on {metric.n:,} of {metric.expected:,}" if metric.expected not in (None, metric.n) else ""
    return f"{metric.value:.3f} ({metric.ci_low:.3f}, {metric.ci_high:.3f}){partial}"


def build_tables(metrics: list[Metric]) -> list[Table]:
    """A table for each of the paper's that the run touches, and one for each other benchmark."""
    published: dict[str, dict[str, dict[_Column, str]]] = defaultdict(lambda: defaultdict(dict))
    for row in published_figures():
        interval = f" ({row['ci_low']}, {row['ci_high']})" if row["ci_low"] else ""
        published[f"Table {row['table']}"][row["model"]][row["benchmark"], row["subset"], row["metric"]] = (
            row["value"] + interval
        )
    layouts = {
        name: list(dict.fromkeys(column for cells in rows.values() for column in cells))
        for name, rows in published.items()
    }
    in_paper = {column[0] for columns in layouts.values() for column in columns}
    for metric in metrics:
        column = (metric.benchmark, metric.subset, metric.metric)
        if metric.benchmark not in in_paper and column not in layouts.setdefault(metric.benchmark, []):
            layouts[metric.benchmark].append(column)
    measured = {(m.model, m.benchmark, m.subset, m.metric): m for m in metrics}
    tables = []
    for name, columns in layouts.items():
        rows, shown = list[list[str]](), list[Metric]()
        for model in dict.fromkeys(metric.model for metric in metrics):
            for suffix in ("", "_pathmmu_rules"):
                cells = [
                    measured.get((model, benchmark, subset, metric + suffix)) for benchmark, subset, metric in columns
                ]
                if any(cells) and (not suffix or name in published):
                    rows.append([model + (" (PathMMU's rules)" if suffix else ""), "this run", *map(cell_text, cells)])
                    shown += filter(None, cells)
        if rows:
            rows += [
                [model, "published", *(cells.get(c, "-") for c in columns)]
                for model, cells in published.get(name, {}).items()
            ]
            header = [" ".join(part for part in column if part != "all").replace("_", " ") for column in columns]
            graders = "; ".join(dict.fromkeys(metric.grader for metric in shown))
            note = f"95% bootstrap intervals. Grader for this run: {graders}."
            note += " Published rows are the paper's, on its own data and grading." if name in published else ""
            tables.append(Table(name, ["Model", "Source", *header], rows, note))
    return tables


def write_tables(out: Path, tables: list[Table]) -> None:
    write_atomically(out / "tables.md", "\n".join(table.markdown() for table in tables).encode())
    write_atomically(out / "tables.tex", "\n".join(table.latex() for table in tables).encode())
