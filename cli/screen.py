"""`slideseek screen`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from slideseek.cli.options import MODEL_HELP, AllowRemote, Config, Out, parse_box

if TYPE_CHECKING:
    from slideseek.flows.cohort_run import CohortSummary
    from slideseek.tasks.plans import Plan

_MOST_ROWS = 40


def screen(
    inputs: Annotated[list[str], Argument(help="Slides, folders, cohort tables (CSV, TSV, XLSX), or a saved plan.")],
    out: Out,
    model: Annotated[str | None, Option(help=f"{MODEL_HELP} With none, slides are only surveyed.")] = None,
    supervisor: Annotated[str | None, Option(help="An LLM to plan the walk, in place of the built-in agent.")] = None,
    explorer: Annotated[str | None, Option(help="An LLM to navigate, in place of the built-in agent.")] = None,
    writer: Annotated[str | None, Option(help="An LLM to write the report. The default is the supervisor.")] = None,
    question: Annotated[str | None, Option(help="Answer this with an evidence table, instead of diagnosing.")] = None,
    feature: Annotated[list[str] | None, Option(help="A checklist feature, as TEXT or TEXT@MPP. May repeat.")] = None,
    region: Annotated[str | None, Option(help="Review only this box.", metavar="X,Y,W,H")] = None,
    max_fields: Annotated[int | None, Option(help="Fields to view on each slide.  [default: 47]")] = None,
    config: Config = None,
    allow_remote: AllowRemote = False,
    plan: Annotated[bool, Option("--plan", help="Save and show regions, checklist and cost; send no image.")] = False,
    drop: Annotated[list[str] | None, Option(help="Leave a saved plan's region out: R2, or ID:R2. May repeat.")] = None,
    continue_review: Annotated[bool, Option("--continue", help="Extend the finished reviews in DIR.")] = False,
) -> None:
    """Screen slides, and write a report for each and a worklist."""
    from slideseek.cli.printing import run_flow
    from slideseek.flows.screen_request import ScreenRequest

    parts = [text.rpartition("@") for text in feature or []]
    checklist = [{"feature": name, "mpp": mpp} if name else {"feature": mpp} for name, _, mpp in parts]
    settings = {
        **{"model": model, "supervisor": supervisor, "explorer": explorer, "writer": writer},
        **{"question": question, "checklist": checklist or None, "region": parse_box(region)},
        **{"max_fields": max_fields, "allow_remote": allow_remote or None},
    }
    ScreenRequest.of(inputs, config, settings)
    outcome, _ = run_flow("screen", inputs, out, config, plan, drop or [], continue_review, with_ray=True, **settings)
    if plan:
        print_plan(outcome, out)
    else:
        print_cohort(outcome)


def print_cohort(summary: "CohortSummary") -> None:
    from slideseek.cli.printing import print_table, say

    lines, statuses = sorted(summary.lines, key=lambda line: line.group), summary.statuses
    print_table(
        ("Slide", "Status", "Diagnosis", "Confidence", "Fields", "Reason"),
        ((n.id, n.status, n.primary_diagnosis, n.confidence, n.fields_viewed, n.reason) for n in lines[:_MOST_ROWS]),
    )
    say(summary.in_words())
    if statuses["failed"] or statuses["pending"] or summary.stopped:
        raise Exit(1)


def print_plan(plan: "Plan", out: str) -> None:
    from slideseek.cli.printing import print_table, say

    rows = []
    for slide in plan.slides[:_MOST_ROWS]:
        regions = [f"{r.label} ({r.area_mm2:.3g} mm²)" if r.area_mm2 else r.label for r in slide.regions]
        features = [f"{name} at {mpp:g} µm/px" for name, mpp in slide.checklist.features.items()]
        if slide.checklist.fallback_reason:
            features.append(f"(a fallback, because {slide.checklist.fallback_reason})")
        estimate = slide.estimate
        listed = slide.problem or ", ".join(regions)
        rows.append(
            (slide.entry.id, listed, "\n".join(features) or "diagnosis", estimate.calls, f"{estimate.cost:.2f}")
        )
    print_table(("Slide", "Regions", "Checklist", "Calls", "Cost"), rows)
    calls, tokens, cost = (sum(getattr(s.estimate, name) for s in plan.slides) for name in ("calls", "tokens", "cost"))
    say(f"If every budget is spent: about {calls:,} calls and {tokens:,} tokens, costing {cost:.2f} at the prices set.")
    say(f"To run it: slideseek screen {out}/plan.json --out {out}")
