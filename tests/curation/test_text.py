import pytest
from hypothesis import given
from hypothesis import strategies as st

from slideseek.tasks.curation.faithfulness import unfaithfulness
from slideseek.tasks.curation.identifiers import deidentify


@pytest.mark.parametrize(
    ("text", "secrets"),
    [
        (
            "Patient: Zelda Quimby, DOB 03/04/1961, MRN 0048213. Quimby has a mass.",
            ["Zelda", "Quimby", "1961", "0048213"],
        ),
        ("Mrs. O'Hara-Voss was born on 4 March 1961.", ["Hara", "March"]),
        ("PATIENT NAME: QUIMBY, ZELDA Accession #: S24-001234", ["QUIMBY", "ZELDA", "001234"]),
        ("Biopsy SP-23-4411 from Zelda Quimby, a 54-year-old.", ["4411", "Zelda", "Quimby"]),
        (
            "Seen with John Quimby on 2021-03-04; call (617) 555-0199 or z@q.example.",
            ["John", "Quimby", "2021", "0199", "z@q"],
        ),
        ("name: zelda quimby. dob: 19610304. A 93-year-old. Signed by Émile Zola", ["zelda", "1961", "93", "Zola"]),
        ("Record no. 77-1234, date of birth Mar 4, 1961", ["1234", "1961"]),
    ],
)
def test_identifiers_are_removed(text, secrets):
    (cleaned,) = deidentify([text])
    assert not [secret for secret in secrets if secret in cleaned]


@pytest.mark.parametrize(
    "text",
    [
        "Reed-Sternberg cells in Hodgkin lymphoma, CD30 and Ki-67 positive, 400x.",
        "A 54-year-old woman with Barrett esophagus; 3/10 HPF; Gleason 3+4=7; pT2 N0; 1.2 x 0.8 cm.",
        "The patient has Crohn disease. Patient with Wilms tumour.",
    ],
)
def test_pathology_is_left_alone(text):
    assert deidentify([text]) == [text]


@given(st.text("abcdefgh", min_size=5, max_size=9))
def test_a_name_known_from_the_table_goes_from_every_text(name):
    assert name not in " ".join(deidentify([f"Seen in {name.upper()}.", f"{name}'s"], [f"Al {name}"])).lower()


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ("The glands are atypical, as in adenocarcinoma.", None),
        ("There is no necrosis.", None),
        ("It is a lymphoma.", "adds"),
        ("It is an adenoma.", "adds"),
        ("Adenocarcinoma with mitoses.", "adds"),
        ("There are 14 glands.", "adds"),
        ("Necrosis is present.", "reverses"),
        ("This is not adenocarcinoma.", "reverses"),
        ("Please consult your doctor.", "does not draw"),
    ],
)
def test_answers_are_checked_against_their_source(answer, fault):
    found = unfaithfulness(answer, "Adenocarcinoma with atypical glands, without necrosis.")
    assert found is None if fault is None else fault in found
