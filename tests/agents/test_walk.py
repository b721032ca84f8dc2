import json
from itertools import pairwise

import cv2
import numpy as np
import pytest
import shapely
from shapely.geometry import shape

from tests.support.scripted_server import Raw, decision, order, view
from tests.support.slides import damage_tile, glass, tissue_slide, write_tiff

LLM = ("supervisor", "explorer")


@pytest.mark.parametrize("name", ["synthetic-1", "synthetic-2"])
def test_the_builtin_walk_surveys_every_island_and_cites_the_lesion(review, synthetic, name):
    result = review(synthetic.parent / f"{name}.tiff")
    lesion = shape(json.loads((synthetic.parent / f"{name}.geojson").read_text())["features"][0]["geometry"])
    cited = [field for field in result.fields if field.id in result.diagnosis.cited and field.power == "high"]
    assert (result.status, result.diagnosis.primary, result.diagnosis.confidence) == ("ok", "Carcinoma", "high")
    assert [region.surveyed for region in result.regions] == [True] * 3
    assert cited
    assert all(lesion.intersects(shapely.box(f.box.x, f.box.y, f.box.right, f.box.bottom)) for f in cited)


@pytest.mark.parametrize("agents", [(), LLM, ("explorer",), ("supervisor",)])
@pytest.mark.parametrize(
    "budget", [{"max_fields": 1}, {"max_fields": 7}, {"max_rounds": 1}, {"max_tokens": 30_000}, {"max_tokens": 50}]
)
def test_budgets_hold_for_every_kind_of_agent(review, server, synthetic, agents, budget):
    result = review(synthetic.parent / "synthetic-3.tiff", agents=agents, **budget)
    assert result.status in ("ok", "incomplete")
    assert len(server.of("FieldReply")) <= len(result.fields) <= budget.get("max_fields", 47)
    assert len(result.rounds) <= budget.get("max_rounds", 12)
    assert result.usage.tokens <= budget.get("max_tokens", 1e6)
    assert result.usage.calls >= len(server.seen)
    assert result.ending == "out_of_budget"


def test_islands_that_the_budget_cannot_reach_are_named(review, tmp_path):
    pixels = glass(50_000, 520)
    for x in (1000, 25_000, 49_000):
        cv2.circle(pixels, (x, 260), 200, (225, 150, 190), cv2.FILLED)
    result = review(write_tiff(tmp_path / "a.tiff", pixels, 1.0, compression="jpeg"), max_fields=2)
    missed = [region.label for region in result.regions if not region.surveyed]
    assert missed
    assert result.reason.startswith(f"Not surveyed: {', '.join(missed)}.")


def test_a_microarray_is_surveyed_in_a_few_fields(review, tmp_path):
    pixels = glass(5000, 4000)
    for x, y in np.mgrid[300:4800:400, 300:3800:400].reshape(2, -1).T.tolist():
        cv2.circle(pixels, (x, y), 90, (225, 150, 190), cv2.FILLED)
    result = review(write_tiff(tmp_path / "a.tiff", pixels, 1.0, compression="jpeg"), max_fields=12)
    assert len(result.regions) == 108
    assert all(region.surveyed for region in result.regions)
    assert any(field.power == "high" for field in result.fields)


def test_a_thin_curved_core_is_followed_at_high_power(review, tmp_path):
    pixels = glass(6000, 4000)
    cv2.ellipse(pixels, (3000, 3600), (2700, 3200), 0, 180, 360, (225, 150, 190), 90)
    result = review(write_tiff(tmp_path / "a.tiff", pixels, compression="jpeg"))
    assert result.coverage["high"] > 0.9


def test_bad_places_go_back_to_the_supervisor_which_corrects_them(review, server, tumour):
    wrong = order(90_000, 0, 500, 500, 20), order(0, 1950, 100, 100, 20), order(400, 400, 500, 500, 0)
    server.script["SupervisorReply"] += [decision(*wrong), decision(order(300, 100, 1800, 1800, 20, 4)), decision()]
    result = review(tumour, agents=["supervisor"])
    feedback = server.of("SupervisorReply")[1].text
    assert all(error in feedback for error in ("outside the slide", "only glass", "magnification must be"))
    assert not result.rounds[0].reports
    assert result.status == "ok"


def test_bad_places_go_back_to_the_explorer_which_corrects_them(review, server, synthetic):
    def first_island(seen):
        return view(*map(int, review.centre), 20)

    slide = synthetic.parent / "synthetic-3.tiff"
    review.centre = review(slide, model=None, max_fields=1).regions[0].box.centre
    server.script["SupervisorReply"].append(decision(order(0, 0, 9000, 8000, 20, 2)))
    server.script["ExplorerReply"] += [view(-5, 10, 20), view(100, 8800, 20), first_island, first_island, view()]
    result = review(slide, agents=LLM, max_rounds=1)
    feedback = server.of("ExplorerReply")[-1].text
    assert all(error in feedback for error in ("outside the slide", "only glass", "has been viewed"))
    assert result.rounds[0].reports[0].fields == ["F1.1"]


def test_a_supervisor_cannot_finish_without_looking(review, server, synthetic):
    server.always["SupervisorReply"] = decision()
    result = review(synthetic.parent / "synthetic-1.tiff", agents=["supervisor"])
    assert all(region.surveyed for region in result.regions)
    assert "high power" in server.of("SupervisorReply")[-1].text
    assert (result.status, result.diagnosis, result.ending) == ("incomplete", None, "stalled")


@pytest.mark.parametrize(
    "reply", ["no JSON", Raw(refusal="No."), Raw('{"reasoning": "Th', "length"), decision(key_fields=["F9.9"])]
)
def test_a_broken_supervisor_leaves_the_slide_incomplete(review, server, tumour, reply):
    server.always["SupervisorReply"] = reply
    result = review(tumour, agents=LLM)
    assert (result.status, result.diagnosis, result.ending) == ("incomplete", None, "agent_failed")
    assert len(server.seen) <= 2


def test_one_bad_reply_is_repaired_and_a_broken_explorer_is_reported(review, server, tumour):
    server.script["SupervisorReply"].append('{"reasoning": 3}')
    server.script["ExplorerReply"] += ["nonsense", "nonsense"]
    result = review(tumour, agents=LLM, explorers=1)
    assert "did not have the form" in server.of("SupervisorReply")[1].text
    assert "It ended early: the next reply was not JSON" in server.of("SupervisorReply")[2].text
    assert (result.status, result.narrative.summary) == ("ok", "Written.")
    assert result.diagnosis.stated_confidence == {"model": "high", "supervisor": "high"}


def test_agent_prompts_keep_their_prefix_and_do_not_collect_images(review, server, synthetic):
    review(synthetic.parent / "synthetic-1.tiff", agents=LLM)
    turns = [seen.body["messages"] for seen in server.of("SupervisorReply")]
    assert len(turns) > 2
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(turns))
    assert {len(seen.images) for seen in server.of("SupervisorReply")} == {1}
    assert {len(seen.images) for seen in server.of("ExplorerReply")} == {1, 2}


def test_a_damaged_tile_leaves_the_slide_partly_unread(review, tmp_path):
    path = tissue_slide(tmp_path / "a.tiff", side=3600)
    damage_tile(path, 500, 500, page=1)
    result = review(path)
    assert result.ending == "partly_unread"
    assert "damaged" in result.reason
    assert all(field.finding == "" for field in result.fields if field.status == "unread")


@pytest.mark.parametrize(
    ("pixels", "mpp", "status", "reason"),
    [
        (glass(900, 900), 0.5, "no_tissue", "no tissue"),
        (np.full((900, 900, 3), (225, 150, 190), np.uint8), 2.0, "incomplete", "too coarse"),
        (np.full((900, 900, 3), (0, 0, 60), np.uint8), 0.5, "incomplete", "fluorescence"),
    ],
)
def test_a_slide_that_cannot_be_diagnosed_reaches_no_model(review, server, tmp_path, pixels, mpp, status, reason):
    result = review(write_tiff(tmp_path / "a.tiff", pixels, mpp))
    assert (result.status, result.diagnosis, server.seen) == (status, None, [])
    assert reason in result.reason


def test_without_a_model_fields_are_picked_and_nothing_is_claimed(review, tumour):
    result = review(tumour, model=None)
    assert (result.status, result.diagnosis, result.evidence) == ("surveyed", None, [])
    assert {field.status for field in result.fields} == {"picked"}
