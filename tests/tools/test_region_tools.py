import asyncio
import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest
import shapely
from mcp import Client, StdioServerParameters

from slideseek.configs.errors import InputError
from slideseek.configs.screening import ScreenSettings
from slideseek.flows.local_session import LocalSession
from slideseek.flows.tracking import store
from slideseek.tasks.agents.records import Context
from tests.support.commands import SLIDESEEK, slideseek
from tests.support.slides import glass, tissue_slide, write_tiff


@pytest.fixture
def discs(tmp_path):
    pixels = glass(4000, 3000)
    cv2.circle(pixels, (1000, 1000), 600, (225, 150, 190), cv2.FILLED)
    cv2.circle(pixels, (3000, 2000), 300, (110, 60, 150), cv2.FILLED)
    return write_tiff(tmp_path / "discs.tiff", pixels)


@pytest.fixture
def tools(discs, tmp_path):
    def make(**settings):
        return LocalSession(ScreenSettings.load(**settings), tmp_path / "out").tools(
            str(discs), context=Context(stain="H&E")
        )

    return make


@pytest.fixture
def mask_server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            http.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"binary_mask": base64.b64encode(http.mask).decode(), "width": 4, "height": 4}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.asked, http.mask, http.url = [], np.eye(4, dtype=np.uint8), f"http://127.0.0.1:{http.server_port}/segment"
        threading.Thread(target=http.serve_forever, args=(0.02,), daemon=True).start()
        yield http
        http.shutdown()


def test_a_question_is_grounded_traced_and_never_squashed(tools, server):
    server.always["text"] = "Pink tissue. CD20 is positive."
    asking = tools(model=server.model)
    answer = asking.analyze("What is it?", (400, 400, 896, 896), mpp=1.0)
    assert (answer["answer"], answer["flagged"]) == ("Pink tissue.", ["CD20 is positive."])
    assert '"H&E"' in server.seen[0].text and "10x, 1 µm/px" in server.seen[0].text
    assert (asking.trace[0]["destination"], asking.trace[0]["images"][0]["regions"]) == (server.url, answer["shown"])
    with pytest.raises(InputError, match="fits one image only"):
        asking.analyze("What is it?", "R1", mpp=0.5)


def test_a_montage_is_one_call_with_each_panels_scale(tools, server):
    tools(model=server.model).montage("Which is darker?", ["R1", "r2", (0, 0, 448, 448)])
    (seen,) = server.seen
    assert len(seen.images) == 1 and "Panel 3: 20x" in seen.text


def test_coverage_segmentation_and_the_densest_spot(tools, tmp_path):
    (tmp_path / "half.geojson").write_text(shapely.to_geojson(shapely.box(400, 400, 1000, 1600)))
    measuring = tools()
    covered = measuring.coverage(tmp_path / "half.geojson")
    assert (covered["tissue_share_of_annotation"], covered["share_of_slide_tissue"]) == pytest.approx(
        (np.pi / 4, 0.4), abs=0.04
    )
    assert measuring.segment(3000, 2000)["area_mm2"] == pytest.approx(np.pi * 0.15**2, rel=0.15)
    assert "rejected" in measuring.segment(1000, 1000, magnification=20)["problem"]
    assert measuring.densest(1)[0]["region"] == "R2"


def test_the_http_driver_segments_and_can_replace_the_tissue_mask(tools, mask_server):
    driver = {"type": "http", "url": mask_server.url}
    segmenting = tools(drivers={"far": driver})
    assert segmenting.segment(3000, 2000, driver="far")["outline"]
    assert set(mask_server.asked[0]) == {"image", "prompt", "point", "model"}
    mask_server.mask = np.zeros((4, 4), np.uint8)
    assert "empty" in segmenting.segment(3000, 2000, driver="far")["problem"]
    mask_server.mask[0, 3] = 1
    chart = tools(drivers={"far": driver | {"feature": "tissue-mask"}}, default_drivers={"tissue-mask": "far"}).chart
    assert ([region.box for region in chart.regions], chart.trace[0]["destination"]) == (
        [(3000, 0, 1000, 752)],
        mask_server.url,
    )


def test_a_third_partys_remote_driver_needs_consent(tools, tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(
        "class Driver:\n local = False\n features = {'analyze': lambda view: 'Seen.'}\n def __init__(self, "
        "settings): pass"
    )
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1")
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text("[slideseek.drivers]\nplugin = plugin:Driver")
    monkeypatch.syspath_prepend(tmp_path)
    settings = {"drivers": {"theirs": {"type": "plugin"}}, "default_drivers": {"analyze": "theirs"}}
    with pytest.raises(InputError, match="--allow-remote"):
        tools(**settings).analyze("What?", "R1")
    assert tools(**settings, allow_remote=True).analyze("What?", "R1")["answer"] == "Seen."


@pytest.mark.slow
def test_the_sam_driver_outlines_a_disc(tools):
    found = tools(drivers={"sam": {"type": "sam"}}).segment(3000, 2000, driver="sam")
    assert found["box"] == pytest.approx([2700, 1700, 600, 600], abs=30)


def test_the_region_command_prints_json(discs):
    assert json.loads(slideseek("region", discs, "--densest", 1))[0]["region"] == "R2"


def test_mcp_through_the_sdks_client(server, tmp_path):

    (tmp_path / "open").mkdir()
    tissue_slide(tmp_path / "open/a.tiff", side=3600)
    (tmp_path / "open/link.tiff").symlink_to(tissue_slide(tmp_path / "closed.tiff"))
    arguments = ["mcp", str(tmp_path / "open"), "--model", server.model, "--out", str(tmp_path / "out")]

    async def converse():
        async with Client(
            StdioServerParameters(command=str(SLIDESEEK), args=arguments, env=dict(os.environ))
        ) as client:

            async def call(tool, **given):
                reply = await client.call_tool(tool, {"slide": "a.tiff"} | given)
                assert not reply.is_error, reply.content
                return reply.structured_content or reply.content

            assert (await client.call_tool("list_slides", {})).structured_content["result"] == [
                str(tmp_path / "open/a.tiff")
            ]
            for outside in ("../closed.tiff", "link.tiff", str(tmp_path / "closed.tiff")):
                assert (
                    "outside the folders"
                    in (await client.call_tool("survey_slide", {"slide": outside})).content[0].text
                )
            await call("set_context", site="thyroid")
            await call("set_focus", region=[400, 400, 1800, 1800])
            assert (await call("analyze_region", question="What?"))["shown"][0]["box"] == [400, 400, 1800, 1800]
            assert (await call("view_region"))[1].mime_type == "image/jpeg"
            assert (await call("plan_review", question="cancer?", max_fields=3))["checklist"]["source"] == "model"
            assert (await call("run_plan"))["reason"].startswith("Only part of the slide")
            await call("set_focus")
            whole = await call("review_slide", checklist=[{"feature": "nuclei"}], max_fields=3, continue_review=True)
            assert (whole["status"], whole["evidence"][0]["verdict"]) == ("ok", "yes")

    asyncio.run(converse())
    assert all('"thyroid"' in seen.text for seen in server.seen)
    client, experiment = store()
    assert {"plan", "continued review"} <= {run.info.run_name for run in client.search_runs([experiment])}
