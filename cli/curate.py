"""`slideseek curate` and `slideseek audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slideseek.cli.options import AllowRemote, Config, Out


def curate(
    sources: Annotated[list[str], Argument(help="Paths, source YAML files, or KIND=PATH such as photos=DIR.")],
    out: Out,
    model: Annotated[str | None, Option(help="The LLM that filters captions and writes questions.")] = None,
    exclude: Annotated[list[Path] | None, Option(help="A benchmark's folder, to keep out. May repeat.")] = None,
    profile: Annotated[str, Option(help="tiny, or paper for the paper's filter models.")] = "tiny",
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Turn raw pathology material into an instruction set for `train`."""
    from slideseek.cli.printing import print_table, run_flow, say
    from slideseek.flows.preflight import check_curation

    settings = {"model": model, "exclude": exclude, "allow_remote": allow_remote or None}
    check_curation(sources, config, profile, **settings)
    manifest = run_flow("curate", sources, out, config, profile, with_ray=False, **settings)[0]
    remaining, samples = manifest["funnel"]["remaining"], manifest["counts"]["source"]
    rows = ([name, *(counts[name] for counts in remaining.values()), samples[name]] for name in manifest["sources"])
    print_table(["Source", *map(str.capitalize, remaining), "Samples"], rows)
    for stage, note in manifest["funnel"]["notes"].items():
        say(f"{stage[0].upper()}{stage[1:]}: {note}")
    say(f"Data card: {out}/card.html")


def audit(sheet: Annotated[Path, Argument(help="A data set's audit sheet, with pass or fail filled in.")]) -> None:
    """Read an audit sheet back, for the pass rate of each source."""
    from slideseek.cli.printing import print_table
    from slideseek.flows.tracking import tracked
    from slideseek.tasks.curation.audit import read_audit

    rates = read_audit(sheet)
    with tracked("audit") as run:
        run.artifact(sheet)
        run.metrics({f"pass rate/{rate.source}": rate.passed / rate.judged for rate in rates if rate.judged})
    rows = ((r.source, r.passed, r.judged, r.blank, f"{r.passed / r.judged:.0%}" if r.judged else "") for r in rates)
    print_table(("Source", "Passed", "Judged", "Left blank", "Pass rate"), rows)
