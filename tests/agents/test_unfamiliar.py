import json
import re

import pytest

from slideseek.models.interface import Reply
from tests.support.scripted_server import decision, explorer_reply, supervisor_reply


class Doubtful:
    """Sees a carcinoma in all tissue, and finds some of the fields unlike its training data."""

    def __init__(self, at_high_power, at_medium_power):
        self.left, self.flagged = {True: at_high_power, False: at_medium_power}, {}

    def complete(self, request):
        about = request.pictures[0].about
        if about["field"] == "blank glass":
            return Reply('{"diagnosable": false}', probabilities={"Yes": 0.1, "No": 0.1, "Cannot tell": 0.8})
        if request.schema:
            cited = list(range(1, len(request.pictures) + 1))
            return Reply(
                json.dumps({"diagnosable": True, "primary": "Carcinoma", "category": "malignant", "cited": cited})
            )
        if about["field"] not in self.flagged:
            self.left[about["mpp"] <= 1] -= 1
            self.flagged[about["field"]] = self.left[about["mpp"] <= 1] >= 0
        chances = {"Yes": 0.9, "No": 0.05, "Cannot tell": 0.05}
        return Reply("Carcinoma.", probabilities=chances, unfamiliar=self.flagged[about["field"]])


@pytest.mark.parametrize("checklist", [[], ["necrosis"]])
@pytest.mark.parametrize("flagged", [(99, 99), (2, 0), (1, 1)])
def test_a_slide_with_several_unfamiliar_fields_keeps_no_finding(review, synthetic, flagged, checklist):
    slide, model = synthetic.parent / "synthetic-2.tiff", Doubtful(*flagged)
    result = review(slide, model="local", loaded=model, explorers=1, checklist=checklist)
    assert (result.status, result.diagnosis, result.evidence[0].verdict) == ("incomplete", None, "not_assessable")
    assert "withheld" in result.reason
    assert {field.finding for field in result.fields} == {"Not judged: unlike the model's training data."}
    assert "Carcinoma" not in result.model_dump_json()


@pytest.mark.parametrize(("flagged", "confidence"), [((0, 0), "high"), ((1, 0), "high"), ((0, 99), "low")])
def test_fewer_unfamiliar_fields_at_most_lower_the_confidence(review, synthetic, flagged, confidence):
    result = review(synthetic.parent / "synthetic-2.tiff", model="local", loaded=Doubtful(*flagged), explorers=1)
    assert result.diagnosis.confidence == confidence
    assert not any(field.unfamiliar for field in result.fields if field.id in result.diagnosis.cited)


def test_a_withheld_slide_keeps_no_diagnosis_in_its_agents_words(review, server, tumour):
    def naming_it(reply):
        return lambda seen: json.loads(re.sub(r"Because|Looked|Look|atypia", "Carcinoma", json.dumps(reply(seen))))

    server.always |= {"SupervisorReply": naming_it(supervisor_reply), "ExplorerReply": naming_it(explorer_reply)}
    result = review(tumour, model="local", loaded=Doubtful(99, 99), agents=("supervisor", "explorer"))
    assert "withheld" in result.reason
    assert any("Carcinoma" in seen.text for seen in server.seen)
    assert "Carcinoma" not in result.model_dump_json()


def test_key_fields_that_are_all_unfamiliar_give_way_to_the_others(review, server, synthetic):
    model = Doubtful(1, 0)

    def supervisor(seen):
        reply = supervisor_reply(seen)
        return decision(key_fields=[name for name, odd in model.flagged.items() if odd]) if reply["done"] else reply

    server.always["SupervisorReply"] = supervisor
    result = review(synthetic.parent / "synthetic-2.tiff", model="local", loaded=model, agents=["supervisor"])
    assert result.closing.key_fields
    assert result.diagnosis.primary == "Carcinoma"
    assert not set(result.diagnosis.cited) & set(result.closing.key_fields)
