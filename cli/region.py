"""`slideseek region`: single questions about parts of a slide. Each prints JSON, and starts no service."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from slideseek.cli.options import MODEL_HELP, AllowRemote, Config, Mpp, parse_box


def region(
    slide: str,
    at: Annotated[list[str] | None, Option(help="An island (R2) or a box (X,Y,W,H). Several make a montage.")] = None,
    question: Annotated[str | None, Option(help="Ask the model this about the regions.")] = None,
    coverage: Annotated[Path | None, Option(help="Measure the tissue in this GeoJSON annotation.")] = None,
    segment: Annotated[tuple[int, int] | None, Option(help="Outline the object at this point.", metavar="X Y")] = None,
    densest: Annotated[int | None, Option(help="Find this many fields with the most nuclei.", min=1)] = None,
    magnification: Annotated[float, Option(help="Of the field in which to segment.")] = 5,
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None,
    driver: Annotated[str | None, Option(help="A driver from the config file, to segment with.")] = None,
    site: str | None = None,
    stain: str | None = None,
    mpp: Mpp = None,
    out: Annotated[Path | None, Option(help="For trace.jsonl.  [default: under SLIDESEEK_HOME]")] = None,
    config: Config = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Ask about regions, measure an annotation, segment from a point, or find the densest spots."""
    from slideseek.configs.screening import ScreenSettings
    from slideseek.flows.local_session import LocalSession
    from slideseek.tasks.agents.records import Context

    if sum(option is not None for option in (question, coverage, segment, densest)) != 1 or (question and not at):
        raise BadParameter("give one of --question (with --at), --coverage, --segment and --densest")
    places: list[Any] = [parse_box(text) if "," in text else text for text in at or []]
    session = LocalSession(ScreenSettings.load(config, model=model, allow_remote=allow_remote or None), out)
    tools = session.tools(slide, mpp, Context(site=site, stain=stain))
    answer: Any
    with session.operation():
        if question:
            answer = tools.montage(question, places) if places[1:] else tools.analyze(question, places[0])
        elif coverage:
            answer = tools.coverage(coverage)
        elif segment:
            answer = tools.segment(*segment, magnification, driver)
        else:
            answer = tools.densest(densest or 1, places[0] if places else None)
    sys.stdout.write(json.dumps(answer) + "\n")
