import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from slideseek.configs.errors import InputError
from slideseek.data_catalog.vocabulary import Vocabulary, builtin_vocabulary
from slideseek.tasks.evaluation.choices import parse_as_pathmmu, parse_choice
from slideseek.tasks.evaluation.graders import diagnoses_in
from slideseek.tasks.evaluation.meteor import meteor_scorer
from slideseek.tasks.evaluation.statistics import Resampler, holm, wilson

OPTIONS = {
    "A": "Carcinoma",
    "B": "Squamous cell carcinoma",
    "C": "Granuloma",
    "D": "B cell lymphoma",
    "E": "Hepatitis C",
}


@pytest.mark.parametrize(
    ("expected", "responses"),
    [
        (
            "B",
            [
                "B",
                "b",
                "B.",
                "(B)",
                "**B**",
                "B) text",
                "b) text",
                "B. Adenocarcinoma",
                "B\nbecause A is wrong",
                "Answer: B, since",
            ],
        ),
        (
            "B",
            [
                '{"answer": "b"}',
                '```json\n{"reason": "not A", "choice": "B) x"}\n```',
                "<think>A? C?</think>\nB",
                r"\boxed{B}",
            ],
        ),
        (
            "B",
            [
                "The answer is A. No, the final answer is B.",
                "A. Wait, actually B.",
                "The answer is **B** as it fits",
                "Option B",
            ],
        ),
        (
            "B",
            [
                "It is squamous cell carcinoma.",
                "(A) is wrong, so (B) fits.",
                "A. No\nB. Yes\nAnswer: B",
                "B because of keratin",
            ],
        ),
        (
            "B",
            [
                "I would choose B.",
                "**Answer:** B",
                "The correct option is (b).",
                "<answer>B</answer>",
                "Looks keratinised.\n\nB",
            ],
        ),
        (
            "C",
            [
                "A granuloma is seen",
                "The answer is a granuloma.",
                "Answer: A granuloma",
                "No carcinoma; a granuloma.",
                "granuloma",
            ],
        ),
        ("D", ["B cell lymphoma", "B-cell lymphoma is likely.", "The answer is B cell lymphoma"]),
        ("E", ["This is hepatitis C.", "hepatitis C"]),
        (
            None,
            [
                "",
                "AB",
                "A or C",
                "A, B",
                "The answer is A or B.",
                "Z",
                "I cannot say.",
                "Granuloma or carcinoma",
                "<think>B",
            ],
        ),
        (
            None,
            [
                "This is not a granuloma.",
                "A is incorrect.",
                "A. Carcinoma\nB. Squamous cell carcinoma\nC. Granuloma",
                "A tumour is seen",
            ],
        ),
    ],
)
def test_choices(expected, responses):
    assert {response: parse_choice(response, OPTIONS) for response in responses} == dict.fromkeys(responses, expected)


def test_numbered_options():
    options = {str(number): f"class {chr(96 + number)}" for number in range(1, 26)}
    assert [parse_choice(text, options) for text in ('{"answer": 12}', "Answer: 3.", "1.5 mm", "class d")] == [
        "12",
        "3",
        None,
        "4",
    ]


@given(st.text(), st.sampled_from("ABCDE"))
def test_any_text_parses_without_error_and_the_final_answer_wins(text, key):
    assert parse_choice(text, OPTIONS) in (*OPTIONS, None)
    assert parse_choice(re.sub("[{<]", "", text) + f"\nFinal answer: {key}", OPTIONS) == key


def test_pathmmus_rules_reproduce_every_recorded_row(shared):
    rows = [
        json.loads(line)
        for file in (shared / "data/benchmarks/pathmmu/recorded").iterdir()
        for line in file.read_text().splitlines()
    ]
    assert len(rows) == 657
    for row in rows:
        chosen = parse_as_pathmmu(row["response"], row["index2ans"])
        assert (chosen and row["index2ans"][chosen]) == (None if row["random_fallback"] else row["pred_ans"])
    assert sum(parse_choice(row["response"], row["index2ans"]) is not None for row in rows) > 0.97 * len(rows)


@pytest.mark.parametrize(
    ("answer", "truth", "same"),
    [
        ("Lung adenocarcinoma", "Adenocarcinoma of the Lung", True),
        ("Invasive adenocarcinoma, acinar pattern", "Adenocarcinoma of the Lung", True),
        ("Invasive ductal carcinoma", "Invasive Breast Carcinoma of No Special Type (NST)", True),
        ("Wilms' tumour", "Nephroblastoma (Wilms Tumor)", True),
        ("Pulmonary SCC, no necrosis", "Squamous Cell Carcinoma of the Lung", True),
        ("Normal colonic mucosa", "Normal colon", True),
        ("Papillary urothelial carcinoma", "Urothelial Carcinoma", True),
        ("Zzyzx disease, severe", "Zzyzx disease", True),
        ("Colorectal adenocarcinoma", "Adenocarcinoma of the Lung", False),
        ("Negative for adenocarcinoma", "Adenocarcinoma of the Lung", False),
        ("Adenocarcinoma is not seen", "Adenocarcinoma of the Lung", False),
        ("Adenocarcinoma in situ", "Adenocarcinoma of the Lung", False),
        ("Adenocarcinoma or squamous cell carcinoma", "Adenocarcinoma of the Lung", False),
        ("Non-small cell carcinoma", "Small Cell Carcinoma of the Lung", False),
        ("Low-grade serous carcinoma", "High-Grade Serous Carcinoma of the Ovary", False),
        ("Renal cell carcinoma", "Clear Cell Renal Cell Carcinoma", False),
        ("Carcinoma", "Colorectal Adenocarcinoma", False),
        ("Typical carcinoid", "Atypical Carcinoid Tumor", False),
        ("Colorectal adenocarcinoma", "Mucinous colorectal adenocarcinoma", False),
    ],
)
def test_diagnoses(answer, truth, same):
    assert builtin_vocabulary().same(answer, truth) == same


def test_the_vocabulary_covers_table_3_and_keeps_its_diagnoses_apart(shared, tmp_path):
    table = (
        (shared / "reference/pathchat-slideseek-paper.txt").read_text().split("Site\tDiagnoses\n")[1].split("\n\n")[0]
    )
    names = [name for line in table.splitlines() for name in line.split("\t")[1].split(", ")]
    vocabulary = builtin_vocabulary()
    assert set(names) <= {term.name for term in vocabulary.terms}
    # With no site named, these two are one disease.
    confused = {(a, b) for a in names for b in names if vocabulary.same(a, b) != (a == b)}
    assert confused <= {("Urothelial Carcinoma", "Upper Tract Urothelial Carcinoma")}
    (tmp_path / "more.yaml").write_text("lung: {diagnoses: {Hamartoma: [mesenchymoma]}}")
    assert Vocabulary(tmp_path / "more.yaml").same("Mesenchymoma", "Hamartoma", "lung")


@pytest.mark.parametrize(
    ("response", "names"),
    [
        ('{"Primary diagnosis": "X", "Other": ["Y", "Z", "W"]}', ["X", "Y", "Z"]),
        ("Differential diagnosis:\n1. **Xoma\n2) Yoma", ["Xoma", "Yoma"]),
        ('{"diagnosable": false, "primary": "X"}', []),
        ("I cannot help with that.", []),
        ('{"primary": "Xo', []),
    ],
)
def test_differentials(response, names):
    assert diagnoses_in(response) == names


def test_meteor_uses_synonyms_and_never_runs_without_them(tmp_path):
    with pytest.raises(InputError, match="needs WordNet"):
        meteor_scorer(tmp_path)
    try:
        meteor = meteor_scorer(None)
    except InputError:
        pytest.skip("WordNet is not installed")
    guide = "It is a guide to action that ensures that the military will forever heed Party commands"
    # The example in NLTK's own documentation.
    assert (
        round(
            meteor(
                guide, "It is a guide to action which ensures that the military always obeys the commands of the party"
            ),
            4,
        )
        == 0.6944
    )
    assert meteor("a big gland", "a great gland") == meteor("a big gland", "a big gland") == pytest.approx(1 - 0.5 / 27)
    assert meteor("a big gland", "") == 0


def resampler(count, groups=None, classes=None, replicates=1000):
    return Resampler(range(count) if groups is None else groups, classes, replicates, 0)


def test_intervals_agree_with_the_paper_and_scipy():
    right = np.arange(150) < 120
    assert resampler(150).intervals(right[None])[0] == pytest.approx((0.74, 0.86), abs=0.011)
    values = np.random.default_rng(0).beta(2, 5, 200)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert resampler(200, replicates=9999).intervals(values[None])[0] == pytest.approx(expected, abs=0.002)


def test_items_of_one_slide_are_resampled_together():
    right = (np.arange(20) % 2).repeat(25)
    widths = [
        np.ptp(resampler(500, groups).intervals(right[None])) for groups in (None, np.arange(20).repeat(25).tolist())
    ]
    assert widths[1] > 4 * widths[0]
    assert resampler(500, np.arange(20).repeat(25).tolist()).p_values(np.array([np.arange(500) < 50], float))[0] > 0.4


@given(st.integers(0, 25), st.integers(0, 25), st.integers(1, 50))
def test_p_values_agree_with_the_exact_mcnemar_test(wins, losses, ties):
    differences = np.repeat([1.0, -1.0, 0.0], [wins, losses, ties])
    exact = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1
    (found,) = resampler(len(differences), replicates=20_000).p_values(differences[None])
    assert 0 < found == pytest.approx(exact, abs=0.015)
    assert (found == 1) or wins != losses


def test_balanced_accuracy_and_holm():
    assert resampler(10, classes="aaaaaaaabb").values(np.array([[1] * 8 + [0, 1]])) == [0.75]
    assert holm([0.01, 0.04, 0.03, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.9])


@given(st.integers(0, 50), st.integers(0, 50))
def test_wilson_intervals_agree_with_scipy(hits, misses):
    expected = stats.binomtest(hits, hits + misses).proportion_ci(method="wilson") if hits + misses else (0, 1)
    assert wilson(hits, hits + misses) == pytest.approx(tuple(expected), abs=1e-9)
