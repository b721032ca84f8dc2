import pytest

from tests.support.scripted_server import Raw, diagnosis, differential_reply
from tests.support.slides import normal_slide, tissue_slide


@pytest.mark.parametrize(
    "reply",
    [
        Raw(refusal="I can't help with that."),
        Raw(None, "length"),
        Raw('{"diagnosable": true, "primary": "Carcinoma"', "length"),
        Raw("", "content_filter"),
        "   ",
        "This looks like a carcinoma.",
        "Sorry I can only assist you with queries related to pathology.",
        {"diagnosable": False, "primary": "Carcinoma"},
        *(
            lambda seen, text=text: diagnosis(seen, text)
            for text in (None, "", "N/A", "string", "Unable to determine", "A diagnosis cannot be made", "I cannot say")
        ),
        lambda seen: diagnosis(seen, cited=[]),
        lambda seen: diagnosis(seen, cited=[1, 99]),
    ],
)
def test_a_reply_that_names_no_cited_diagnosis_never_becomes_one(review, server, tumour, reply):
    server.always["DifferentialReply"] = reply
    result = review(tumour)
    assert (result.status, result.diagnosis) == ("incomplete", None)
    assert "diagnosis" in result.reason


@pytest.mark.parametrize("name", ["Carcinoma of unknown primary", "Zzyzx disease", "Non-small cell carcinoma"])
def test_any_named_diagnosis_stands(review, server, tumour, name):
    server.always["DifferentialReply"] = lambda seen: diagnosis(seen, name)
    assert review(tumour).diagnosis.primary == name


def test_a_diagnosis_must_cite_high_power(review, server, tumour):
    def cite_the_overview(seen):
        return diagnosis(seen, cited=[len(seen.images)])

    server.always["DifferentialReply"] = cite_the_overview
    result = review(tumour)
    assert result.diagnosis is None
    assert "cited no high-power field" in result.reason


def test_high_confidence_comes_from_disjoint_subsets_and_blank_glass(review, server, tumour):
    result = review(tumour)
    calls = {}
    for event in review.last.trace:
        calls.setdefault(event.get("purpose"), []).append({image["field"] for image in event.get("images", [])})
    first, second = calls["subset check"]
    assert result.diagnosis.confidence == "high"
    assert first and second and not first & second
    assert calls["blank-glass check"] == [{"blank glass"}]
    assert result.diagnosis.reasoning == f"Field {result.key_fields[0]} shows it best."


def test_a_model_that_says_the_same_of_blank_glass_earns_no_confidence(review, server, tumour):
    server.always["DifferentialReply"] = diagnosis
    verdict = review(tumour).diagnosis
    assert (verdict.confidence, verdict.stated_confidence) == ("low", {"model": "high"})
    assert "blank glass" in verdict.confidence_reason


@pytest.mark.parametrize(
    ("blank", "subset", "reason"),
    [
        (differential_reply, lambda seen: diagnosis(seen, "Lymphoma"), "alone gave “Lymphoma”"),
        (differential_reply, {"diagnosable": False}, "alone gave no diagnosis"),
        (Raw(None, "length"), differential_reply, "blank-glass check failed"),
    ],
)
def test_a_check_that_disagrees_or_fails_means_low_confidence(review, server, tumour, blank, subset, reason):
    server.script["DifferentialReply"] += [differential_reply, blank]
    server.always["DifferentialReply"] = blank if isinstance(blank, Raw) else subset
    verdict = review(tumour).diagnosis
    assert verdict.confidence == "low"
    assert reason in verdict.confidence_reason


@pytest.mark.parametrize("category", ["normal", "malignant"])
def test_a_sample_cannot_rule_a_lesion_out(review, server, synthetic, category):
    def normal(seen):
        return differential_reply(seen) | {"category": category}

    server.always["DifferentialReply"] = normal
    verdict = review(synthetic.parent / "synthetic-3.tiff", max_fields=12).diagnosis
    assert (verdict.primary, verdict.confidence) == ("Normal tissue", "low")
    assert "sample cannot rule out" in verdict.confidence_reason


def test_a_benign_slide_seen_whole_can_be_high_confidence(review, tmp_path):
    result = review(normal_slide(tmp_path / "a.tiff", side=1700))
    assert (result.diagnosis.primary, result.diagnosis.confidence, result.ending) == (
        "Normal tissue",
        "high",
        "converged",
    )
    assert result.coverage["high"] >= 0.95


def test_with_no_scale_confidence_is_low_and_no_prompt_invents_one(review, server, tmp_path):
    result = review(tissue_slide(tmp_path / "a.tiff", mpp=None), agents=["supervisor", "explorer"])
    assert (result.status, result.mpp, result.diagnosis.confidence) == ("ok", None, "low")
    assert all("scale unknown" in seen.text.lower() and "µm" not in seen.text for seen in server.seen)


@pytest.mark.parametrize("reply", [Raw(refusal="No."), Raw('{"finding": "Blan', "length"), '{"finding": 1}'])
def test_fields_with_no_usable_description_count_as_unseen(review, server, tumour, reply):
    server.always["FieldReply"] = reply
    result = review(tumour)
    assert (result.status, result.coverage["low"], result.evidence[0].verdict) == ("incomplete", 0, "not_assessable")
    assert not server.of("DifferentialReply")


@pytest.mark.parametrize(
    "reply",
    [
        {"summary": "Made up.", "findings": [{"text": "Necrosis.", "fields": ["F77.1"]}]},
        {"summary": "See F77.1.", "findings": [{"text": "Necrosis.", "fields": ["F1.1"]}]},
        {"summary": "Made up.", "findings": [{"text": "Necrosis.", "fields": []}]},
    ],
)
def test_a_writer_that_cites_what_nobody_saw_is_replaced(review, server, tumour, reply):
    server.always["Narrative"] = reply
    result = review(tumour, agents=["writer"])
    assert result.narrative.findings[0].text == "Crowded atypical nuclei."
    assert any("built-in writer" in limitation for limitation in result.limitations)
