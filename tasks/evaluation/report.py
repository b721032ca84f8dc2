"""Scores predictions, and writes everything that follows from the scores."""

from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from slideseek.configs.evaluation import ScoreSettings
from slideseek.tasks.evaluation.figures import draw_figures
from slideseek.tasks.evaluation.graders import Grader, write_grading_sheet
from slideseek.tasks.evaluation.metrics import Comparison, Metric, tabulate
from slideseek.tasks.evaluation.paper_tables import build_tables, write_tables
from slideseek.tasks.evaluation.predictions import Prediction
from slideseek.tasks.evaluation.scoring import Scored, Scorer
from slideseek.tasks.evaluation.walks import summarise_walks
from slideseek.tasks.files import write_csv
from slideseek.tasks.progress import Progress
from slideseek.tasks.reports.pages import Pages

_PAGES = Pages(__file__)
_MOST_ERRORS_SHOWN = 500  # for each model; errors.csv has them all
_ERROR_COLUMNS = ("model", "benchmark", "id", "outcome", "truth", "given", "response")


@dataclass(frozen=True)
class Scores:
    out: Path
    metrics: list[Metric]
    comparisons: list[Comparison]
    walks: list[dict[str, Any]]
    files: list[Path]

    @property
    def failure(self) -> str | None:
        failed = sum({(m.model, m.benchmark): m.failed for m in self.metrics if m.subset == "all"}.values())
        return f"{failed} call(s) failed and count as wrong" if failed else None


def score_and_report(
    predictions: dict[str, list[Prediction]], out: Path, settings: ScoreSettings, grader: Grader
) -> Scores:
    scorer = Scorer(settings, grader, [prediction for given in predictions.values() for prediction in given])
    scored = {
        model: list(map(scorer.score, given))
        for model, given in Progress("Scoring", len(predictions)).over(predictions.items())
    }
    metrics, comparisons = tabulate(scored, scorer.methods, settings)
    walks, tables = list(summarise_walks(scored)), build_tables(metrics)
    errors = {model: [_error_row(model, item) for item in items if _is_error(item)] for model, items in scored.items()}
    write_csv(out / "metrics.csv", [column.name for column in fields(Metric)], map(vars, metrics))
    write_csv(out / "comparisons.csv", [column.name for column in fields(Comparison)], map(vars, comparisons))
    write_csv(out / "errors.csv", _ERROR_COLUMNS, (row for rows in errors.values() for row in rows))
    write_tables(out, tables)
    names = ["metrics.csv", "comparisons.csv", "errors.csv", "tables.md", "tables.tex", "index.html", "errors.html"]
    if walks:
        write_csv(out / "walks.csv", list(walks[0]), walks)
        names.append("walks.csv")
    if scorer.claims:
        write_grading_sheet(out, scorer.claims)
    figures = draw_figures(out / "plots", metrics, scored)
    pooled = {(m.model, m.benchmark): m for m in metrics if m.subset == "all"}.values()
    _PAGES.write(out / "index.html", "scores.html", tables=tables, figures=figures, pooled=pooled, walks=walks)
    shown = [row for rows in errors.values() for row in islice(rows, _MOST_ERRORS_SHOWN)]
    _PAGES.write(out / "errors.html", "errors.html", rows=shown, total=sum(map(len, errors.values())))
    return Scores(out, metrics, comparisons, walks, [out / name for name in names])


def _is_error(item: Scored) -> bool:
    return item.failed or item.unparsed or item.scores.get("accuracy", item.scores.get("top1")) == 0


def _error_row(model: str, item: Scored) -> dict[str, Any]:
    asked = item.prediction
    return {
        **{"model": model, "benchmark": asked.benchmark, "id": asked.id, "question": asked.question},
        "outcome": "failed" if item.failed else "unparsed" if item.unparsed else "wrong",
        **{
            "truth": asked.options.get(asked.answer, asked.answer),
            "given": asked.options.get(item.given or "", item.given),
        },
        **{
            "response": asked.error or asked.response or "",
            "images": [Path(image).absolute().as_uri() for image in asked.images[:3]],
        },
    }
