import pytest
from hypothesis import given
from hypothesis import strategies as st

from slideseek.configs.checklist import clean_feature
from slideseek.models.interface import Reply
from slideseek.tasks.agents.grounding import split_stain_claims
from tests.support.scripted_server import field_reply
from tests.support.slides import normal_slide

QUESTION = "is there carcinoma?"


def test_a_question_becomes_an_evidence_table(review, server, synthetic):
    result = review(synthetic.parent / "synthetic-2.tiff", question=QUESTION, context={"site": "lung", "stain": "H&E"})
    (row,) = result.evidence
    fields = {field.id: field for field in result.fields}
    assert (result.status, result.diagnosis, result.ending) == ("ok", None, "converged")
    assert (row.feature, row.verdict, row.seen_closely) == ("atypical nuclei", "yes", True)
    assert all(fields[name].mpp <= 1 for name in row.cited)
    for seen in server.of("FieldReply"):
        mpp = float(seen.text.rpartition("x, ")[2].split()[0])
        assert ("atypical nuclei" in seen.text) == (mpp <= 1)
        assert '"lung"' in seen.text and '"H&E"' in seen.text


def test_a_feature_finer_than_the_scan_is_not_assessable_and_settles_nothing(review, server, tumour):
    result = review(tumour, checklist=[{"feature": "viral inclusions", "mpp": 0.25}])
    assert (result.status, result.evidence[0].verdict, result.evidence[0].seen_closely) == (
        "incomplete",
        "not_assessable",
        False,
    )
    assert not any("viral" in seen.text for seen in server.seen)


@pytest.mark.parametrize(
    "reply",
    ["No.", {"finding": "Bland.", "lesion": "no"}, lambda seen: field_reply(seen) | {"resolvable": False}],
)
def test_a_reply_that_does_not_answer_is_never_a_no(review, server, tmp_path, reply):
    server.always["FieldReply"] = reply
    result = review(normal_slide(tmp_path / "a.tiff"), checklist=["necrosis"])
    assert (result.status, result.evidence[0].verdict) == ("incomplete", "not_assessable")


@pytest.mark.parametrize(
    ("answers", "verdict"), [(["no"], "no"), (["uncertain", "no"], "uncertain"), (["uncertain", "yes", "no"], "yes")]
)
def test_any_yes_wins_then_uncertain(review, server, tumour, answers, verdict):
    def reply(answer):
        return {"finding": "Seen.", "lesion": "no", "answers": [{"feature": 1, "verdict": answer}]}

    server.script["FieldReply"] += map(reply, ["no", *answers])
    server.always["FieldReply"] = reply("no")
    row = review(tumour, checklist=[{"feature": "necrosis", "mpp": 0.5}]).evidence[0]
    assert row.verdict == verdict


def test_findings_that_disagree_across_scales_are_flagged(review, server, tumour):
    def closer_disagrees(seen):
        return field_reply(seen) | {"answers": [{"feature": 1, "verdict": "yes" if "0.5 µm" in seen.text else "no"}]}

    server.always["FieldReply"] = closer_disagrees
    row = review(
        tumour, checklist=[{"feature": "glands", "mpp": 4}, "mitoses", {"feature": "nucleoli", "mpp": 0.5}]
    ).evidence[0]
    assert row.contradictions[0].startswith("F1.1 says no, but the closer")


def test_a_models_checklist_is_bounded_and_cleaned(review, server, tumour):
    drafts = [{"feature": f"{{{{ x }}}}\n<image> {number} " + "long " * 99, "mpp": 1e-9} for number in range(40)]
    server.always["ChecklistReply"] = {"features": drafts}
    features = review(tumour, question=QUESTION, max_fields=2).checklist.features
    assert len(features) == 8
    assert all(name.startswith("x image") and len(name) <= 160 and mpp == 0.5 for name, mpp in features.items())


def test_a_fallback_checklist_says_why_and_does_not_set_the_ladder(review, server, tumour):
    server.always["ChecklistReply"] = "I think you should look for cancer."
    result = review(tumour, question=QUESTION)
    assert (result.checklist.source, result.checklist.fallback_reason) == ("fallback", "the model's reply was not JSON")
    assert min(field.mpp for field in result.fields) == 0.5


def test_one_region_is_never_a_negative_for_the_slide(review, tmp_path):
    slide = normal_slide(tmp_path / "a.tiff")
    result = review(slide, checklist=["necrosis"], region=(400, 200, 1500, 1000))
    assert result.reason.startswith("Only part of the slide was reviewed")
    assert (result.evidence[0].feature, result.evidence[0].verdict) == ("necrosis (in the part reviewed only)", "no")
    assert all(field.box.clip(result.scope) == field.box for field in result.fields)
    assert review(slide, region=(400, 200, 1790, 890)).diagnosis.confidence == "low"


def test_a_continued_review_reads_nothing_twice(review, server, synthetic):
    slide = synthetic.parent / "synthetic-3.tiff"
    first = review(slide, checklist=["necrosis"], max_fields=8)
    second = review(slide, earlier=review.last, max_fields=6)
    assert second.fields[:8] == first.fields
    assert len(server.seen) == len({field.box for field in second.fields}) == 14
    assert second.evidence[0].share_judged > first.evidence[0].share_judged
    third = review(slide, earlier=review.last, checklist=["mucin"], max_fields=1)
    asked_again = [seen for seen in server.seen[14:] if "mucin" in seen.text]
    assert len(asked_again) >= sum(field.power == "high" for field in second.fields)
    assert not any("necrosis" in seen.text for seen in server.seen[14:])
    assert (third.evidence[0].feature, len(third.fields), third.continues) == ("mucin", 15, [first.key, second.key])


class Leaning:
    """An in-process model with fixed leanings for tissue and for blank glass."""

    def __init__(self, on_tissue, on_glass):
        self.leanings = on_tissue, on_glass

    def complete(self, request):
        chances = self.leanings[request.pictures[0].about["field"] == "blank glass"]
        return Reply("Pink tissue.", probabilities=dict(zip(request.choices, chances, strict=False)))


@pytest.mark.parametrize(
    ("on_tissue", "on_glass", "verdict"),
    [
        ((0.9, 0.05, 0.05), (0.1, 0.1, 0.8), "yes"),
        ((0.9, 0.05, 0.05), (0.85, 0.1, 0.05), "uncertain"),
        ((0.05, 0.9, 0.05), (0.05, 0.9, 0.05), "uncertain"),
        ((0.05, 0.9, 0.05), (0.1, 0.1, 0.8), "no"),
        ((0.1, 0.2, 0.7), (0.1, 0.1, 0.8), "not_assessable"),
    ],
)
def test_an_in_process_answer_needs_a_margin_over_blank_glass(review, tumour, on_tissue, on_glass, verdict):
    result = review(tumour, model="local", loaded=Leaning(on_tissue, on_glass), checklist=["necrosis"])
    assert result.evidence[0].verdict == verdict


def test_a_claim_about_another_stain_stays_out_of_the_report(review, server, tumour):
    server.always["FieldReply"] = {"finding": "Solid nests. The cells are CK7 positive.", "lesion": "yes"}
    result = review(tumour, context={"stain": "H&E"})
    assert (result.fields[0].finding, result.fields[0].flagged) == ("Solid nests.", ["The cells are CK7 positive."])
    assert "CK7" not in result.narrative.model_dump_json()


@pytest.mark.parametrize(
    ("sentence", "stain", "flagged"),
    [
        ("Ki-67 is high.", "H&E", True),
        ("PAS shows hyphae.", "HE", True),
        ("Immunostains for TTF-1 are recommended.", "H&E", False),
        ("Her biopsy has eosinophilic cytoplasm, as he noted.", "H&E", False),
        ("Ki-67 is high.", "Ki67", False),
        ("H&E shows glands.", "IHC", True),
        ("PAS shows hyphae.", "PAS", False),
        ("Ki-67 is high.", None, False),
    ],
)
def test_stain_claims(sentence, stain, flagged):
    assert split_stain_claims(sentence, stain) == (("", [sentence]) if flagged else (sentence, []))


@given(st.text())
def test_a_cleaned_feature_is_one_plain_line(text):
    cleaned = clean_feature(text)
    assert cleaned.isprintable() and not set(cleaned) & set('{}<>"')
    assert clean_feature(cleaned) == cleaned
