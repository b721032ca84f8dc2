"""`slideseek evaluate` and `slideseek score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from slideseek.cli.options import MODEL_HELP, AllowRemote, Config, Out

if TYPE_CHECKING:
    from slideseek.tasks.evaluation.report import Scores

Judge = Annotated[str | None, Option(help="An LLM to grade diagnoses, in place of the vocabulary.")]
Vocabulary = Annotated[Path | None, Option(help="A YAML file of more diagnoses and synonyms.")]
WordNet = Annotated[Path | None, Option(help="WordNet's folder, for METEOR.")]
PathMMURules = Annotated[bool, Option("--pathmmu-rules", help="Also score by PathMMU's official parser.")]


def evaluate(
    benchmarks: Annotated[list[str], Argument(help="Catalog names such as pathmmu or image-folder, or paths.")],
    out: Out,
    model: Annotated[list[str] | None, Option(help=f"{MODEL_HELP} May repeat.")] = None,
    data: Annotated[Path | None, Option(help="Where a catalog benchmark's data is.")] = None,
    control: Annotated[list[str] | None, Option(help="no-image, thumbnail or random. May repeat.")] = None,
    supervisor: Annotated[list[str] | None, Option(help="For slides: an LLM, or builtin. May repeat.")] = None,
    explorer: Annotated[list[str] | None, Option(help="For slides: an LLM, or builtin. May repeat.")] = None,
    budget: Annotated[list[int] | None, Option(help="For slides: another field budget to try. May repeat.")] = None,
    limit: Annotated[int | None, Option(help="Use a seeded sample of this many items.")] = None,
    judge: Judge = None,
    vocabulary: Vocabulary = None,
    wordnet: WordNet = None,
    pathmmu_rules: PathMMURules = False,
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Run models on benchmarks, and write scores, tests, tables and plots."""
    from slideseek.cli.printing import run_flow
    from slideseek.flows.preflight import check_evaluation

    runs = {"model": model, "controls": control, "supervisors": supervisor, "explorers": explorer, "budgets": budget}
    grading = {"judge": judge, "vocabulary": vocabulary, "wordnet": wordnet, "pathmmu_rules": pathmmu_rules or None}
    settings = runs | grading | {"limit": limit, "allow_remote": allow_remote or None}
    check_evaluation(benchmarks, data, config, **settings)
    print_scores(*run_flow("evaluate", benchmarks, out, data, config, with_ray=True, **settings))


def score(
    predictions: Annotated[list[Path], Argument(help="JSON Lines files, one a model, or their folder.", exists=True)],
    out: Out,
    judge: Judge = None,
    grades: Annotated[Path | None, Option(help="A filled-in grading sheet.")] = None,
    vocabulary: Vocabulary = None,
    wordnet: WordNet = None,
    pathmmu_rules: PathMMURules = False,
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Score saved predictions, with no inference."""
    from slideseek.flows import score as run_scoring

    settings = {"judge": judge, "grades": grades, "vocabulary": vocabulary, "wordnet": wordnet}
    flags = {"pathmmu_rules": pathmmu_rules or None, "allow_remote": allow_remote or None}
    scores = run_scoring(predictions, out, config, **settings, **flags)
    print_scores(scores, scores.failure)


def print_scores(scores: "Scores", failure: str | None) -> None:
    from slideseek.cli.printing import print_table, say

    print_table(
        ("Model", "Benchmark", "Metric", "Value", "95% interval", "Expected", "Scored", "Unparsed", "Failed"),
        (
            (
                m.model,
                m.benchmark,
                m.metric,
                f"{m.value:.3f}",
                f"{m.ci_low:.3f}, {m.ci_high:.3f}",
                m.expected,
                m.n,
                m.unparsed,
                m.failed,
            )
            for m in scores.metrics
            if m.subset == "all"
        ),
    )
    say(f"Tables, plots and errors: {scores.out}/index.html")
    if failure:
        say(f"{failure}; errors.csv gives the causes. Run `evaluate` again to retry them.")
        raise Exit(1)
