"""The viewer's server. Slides are known by number, so no request can name a path."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import fastapi
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, ValidationError
from xstatic.pkg import leaflet

from slideseek.configs.base import explain
from slideseek.configs.errors import InputError
from slideseek.configs.screening import ScreenSettings
from slideseek.models.web import error_response, local_only, read_body
from slideseek.tasks.agents.chart import Source
from slideseek.tasks.agents.records import Result
from slideseek.tasks.reports.folder import read_result
from slideseek.tasks.reports.verdicts import ReviewerVerdict, read_verdicts, save_verdict
from slideseek.tasks.reports.worklist import Line
from slideseek.tasks.slides import Box, Slide
from slideseek.tasks.slides.drawing import encode_jpeg

TILE_PX = 256
_STATIC = Path(__file__).parent / "static"
_POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
_COLUMNS = ("id", "status", "primary_diagnosis", "confidence", "fields_viewed", "high_power_coverage", "group")


class _Verdict(BaseModel):
    key: str
    correction: str | None = Field(None, max_length=200)
    note: str = Field("", max_length=4000)


def create_app(run: Path, on_verdict: Callable[[ReviewerVerdict], None] = lambda verdict: None) -> fastapi.FastAPI:
    run = run.resolve()
    folders, lines = [], []
    for folder in sorted(run.glob("slides/[!.]*")):
        if not folder.is_symlink() and (result := read_result(folder)):
            folders.append(folder)
            lines.append(Line.of(result))
    if not folders:
        raise InputError(f"{run} holds no screening results")
    app = fastapi.FastAPI(openapi_url=None)
    local_only(app)

    def file_of(number: int, name: str) -> Path:
        path = (folders[number] / name).resolve() if 0 <= number < len(folders) else run
        if not (path.is_relative_to(run) and path.is_file()):
            raise fastapi.HTTPException(404)
        return path

    def result_of(number: int) -> Result:
        return Result.model_validate_json(file_of(number, "result.json").read_bytes())

    @lru_cache(maxsize=8)
    def slide_of(number: int) -> Slide:
        result = result_of(number)
        slide = Source(result.slide, version=result.fingerprint).open(ScreenSettings())
        if slide.fingerprint != result.fingerprint:
            raise InputError("the slide's file has changed since it was screened")
        return slide

    @app.exception_handler(InputError)
    def refuse(request: fastapi.Request, error: InputError) -> Response:
        return error_response(409, str(error))

    @app.get("/")
    def page() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/api/cohort")
    def cohort() -> list[dict[str, Any]]:
        verdicts = {name: verdict.verdict for name, verdict in read_verdicts(run).items()}
        return [{name: getattr(line, name) for name in _COLUMNS} | {"review": verdicts.get(line.id)} for line in lines]

    @app.get("/api/slides/{number}")
    def details(number: int) -> dict[str, Any]:
        result, problem = result_of(number), None
        try:
            slide_of(number)
        except InputError as error:
            problem = str(error)
        verdict = read_verdicts(run).get(result.id)
        features = json.loads(file_of(number, "annotations.geojson").read_bytes())["features"]
        tissue = [f["geometry"] for f in features if f["properties"]["classification"]["name"] == "Tissue"]
        return {
            "result": result,
            "tissue": tissue,
            "problem": problem,
            "verdict": verdict if verdict and verdict.key == result.key else None,
        }

    @app.get("/api/slides/{number}/density.png")
    def density(number: int) -> Response:
        return FileResponse(file_of(number, "density.png"))

    @app.get("/api/slides/{number}/tiles/{zoom}/{x}/{y}")
    def tile(number: int, zoom: int, x: int, y: int) -> Response:
        """Zoom 0 is level 0, and each step down halves it."""
        slide, box = slide_of(number), Box(x * TILE_PX, y * TILE_PX, TILE_PX, TILE_PX)
        if not (-12 <= zoom <= 0 and box.clip(slide.level(-zoom).extent).area):
            raise fastapi.HTTPException(404)
        return Response(encode_jpeg(slide.to_srgb(slide.level(-zoom).read(box))), media_type="image/jpeg")

    @app.post("/api/slides/{number}/verdict")
    async def give_verdict(number: int, request: fastapi.Request) -> Any:
        try:
            given, result = _Verdict.model_validate_json(await read_body(request, 100_000) or b""), result_of(number)
        except ValidationError as error:
            return error_response(400, explain(error))
        if given.key != result.key:
            raise InputError("the slide has been screened again since this page was opened; reload it")
        verdict = save_verdict(run, result, given.correction, given.note)
        on_verdict(verdict)
        return verdict

    app.mount("/static", StaticFiles(directory=_STATIC))
    app.mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR))
    return app
