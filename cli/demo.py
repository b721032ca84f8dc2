"""`slideseek pipeline`, and the demo that runs it on drawn data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from slideseek.cli.options import Out


def pipeline(
    config: Annotated[Path, Argument(help="A YAML file with each stage's settings.", exists=True)], out: Out
) -> None:
    """Curate, train, evaluate and screen in one run."""
    from slideseek.cli.evaluate import print_scores
    from slideseek.cli.printing import run_flow, say
    from slideseek.cli.screen import print_cohort
    from slideseek.flows.preflight import check_pipeline
    from slideseek.tasks.evaluation.report import Scores

    check_pipeline(config)
    outcome, failure = run_flow("pipeline", config, out)
    if isinstance(outcome, Scores):  # evaluation itself had failed calls
        return print_scores(outcome, failure)
    print_scores(outcome.scores, None)
    say(f"Model: {outcome.training.model}{' (up to date)' * outcome.training.was_up_to_date}")
    if outcome.cohort is None:
        say(f"Stopped: {failure}.")
        raise Exit(1)
    return print_cohort(outcome.cohort)


def demo(out: Out = "runs/demo") -> None:
    """Run the whole pipeline on synthetic data that it draws itself. It needs no key and no server."""
    import csv

    from slideseek.cli.printing import say
    from slideseek.data_catalog.synthetic import draw_demo
    from slideseek.data_catalog.vocabulary import builtin_vocabulary

    def column(table: Path, name: str) -> list[str]:
        with table.open(newline="", encoding="utf-8") as file:
            return [row[name] for row in csv.DictReader(file)]

    data, results = Path(out) / "synthetic", Path(out) / "screening"
    pipeline(draw_demo(data), out)
    pairs = list(
        zip(
            column(results / "cohort.csv", "primary_diagnosis"),
            column(data / "cohort/cohort.csv", "diagnosis"),
            strict=True,
        )
    )
    right = sum(builtin_vocabulary().same(*pair) for pair in pairs)
    say(f"{right} of {len(pairs)} synthetic slides have the right diagnosis.")
    say(f"A report: {results / 'slides/synthetic-1/report.html'}")
    say("This model knows only drawn tissue. For your own slides: slideseek screen SLIDES --model MODEL --out DIR")
