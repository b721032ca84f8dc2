import os
import shutil
import signal
from pathlib import Path

import httpx
import numpy as np
import pytest
import simplejpeg
from playwright.sync_api import expect, sync_playwright

from slideseek.configs.screening import ScreenSettings
from slideseek.flows.local_session import LocalSession
from slideseek.tasks.curation.loaders import load_source
from slideseek.tasks.curation.sources import resolve_sources
from slideseek.tasks.slides import open_slide
from tests.support.commands import Command
from tests.support.scripted_server import ScriptedServer, field_reply

HOSTILE = "<img src=x onerror=document.title='hacked'>"


@pytest.fixture(scope="module")
def viewer(synthetic, tmp_path_factory):
    out = tmp_path_factory.mktemp("viewed")
    with ScriptedServer() as server:
        server.always["FieldReply"] = lambda seen: field_reply(seen) | {"finding": HOSTILE}
        session = LocalSession(ScreenSettings(model=server.model, max_fields=14), out)
        for name in ("synthetic-2", "synthetic-3"):
            session.review(session.tools(str(synthetic.parent / f"{name}.tiff")), session.settings)
    command = Command("view", out, "--port", 0)
    yield command.process.stdout.readline().split()[-1], out
    command.process.send_signal(signal.SIGINT)
    command.finish(status=None)


def test_tiles_are_the_slides_pixels_and_nothing_else_is_served(viewer, synthetic):
    url, _ = viewer
    tile = simplejpeg.decode_jpeg(httpx.get(f"{url}/api/slides/0/tiles/-2/2/2").content)
    with open_slide(synthetic.parent / "synthetic-2.tiff") as slide:
        assert np.abs(tile.astype(int) - slide.read_field(2048, 2048, 256, 256, mpp=2.0).pixels).mean() < 5
    for path in ("api/slides/9", "api/slides/-1", "api/slides/0/tiles/0/999/0", "static/%2e%2e/app.py", "slides"):
        assert httpx.get(f"{url}/{path}").status_code == 404
    for headers in (
        {"Origin": "http://example.invalid"},
        {"Host": "example.invalid"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert httpx.get(f"{url}/api/cohort", headers=headers).status_code == 403
    assert httpx.post(f"{url}/api/slides/0/verdict", json={"key": "an older result's"}).status_code == 409


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_a_reviewer_filters_follows_a_citation_replays_and_corrects(viewer, tmp_path):
    url, out = viewer
    with sync_playwright() as browsers:
        page = browsers.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1400, "height": 800}
        )
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        expect(page.locator(".headline")).to_have_text("Carcinoma (high confidence)")
        page.get_by_label("Density").check()
        page.wait_for_load_state("networkidle")
        page.screenshot(path=os.environ.get("SCREENSHOTS", str(tmp_path)) + "/overview.png")
        page.get_by_label("Density").uncheck()
        page.locator(".field").first.click()
        expect(page.locator("#narration")).to_contain_text(HOSTILE)
        expect(page.locator("img.leaflet-tile-loaded[src*='/tiles/0/']").first).to_be_attached()
        page.wait_for_timeout(600)
        page.screenshot(path=os.environ.get("SCREENSHOTS", str(tmp_path)) + "/citation.png")
        page.get_by_role("button", name="Replay").click()
        expect(page.locator("#narration")).to_contain_text("F1.1")
        page.get_by_label("Correction").fill("Lymphoma")
        page.get_by_role("button", name="Correct").click()
        expect(page.locator("#saved")).to_have_text("Saved: corrected to Lymphoma")
        page.get_by_label("Filter").fill("normal")
        expect(page.locator(".slide")).to_have_count(1)
        assert (faults, page.title()) == ([], "SlideSeek viewer")
        assert all(request.startswith((url, "data:")) for request in requests)
    (source,) = resolve_sources([str(out)]).values()
    assert {(record.label, Path(record.images[0]).exists()) for record in load_source(source, tmp_path, 0)} == {
        ("Lymphoma", True)
    }
