"""From raw responses to a score for each item."""

import random
from dataclasses import dataclass, field

from slideseek.configs.evaluation import ScoreSettings
from slideseek.models.structured import without_thinking
from slideseek.tasks.evaluation.choices import PARSER_VERSION, parse_as_pathmmu, parse_choice
from slideseek.tasks.evaluation.graders import Claim, Grader, diagnoses_in
from slideseek.tasks.evaluation.predictions import Prediction


@dataclass(slots=True)
class Scored:
    """An item that failed or could not be parsed scores 0, and stays in the count."""

    prediction: Prediction
    given: str | None  # the option's key, the primary diagnosis, or the caption
    scores: dict[str, float] = field(default_factory=dict)
    failed: bool = False

    @property
    def unparsed(self) -> bool:
        return self.given is None and not self.failed


class Scorer:
    def __init__(self, settings: ScoreSettings, grader: Grader, everything: list[Prediction]) -> None:
        self._settings = settings
        self.claims = sorted({claim for p in everything if p.kind == "differential" for claim in _claims(p)})
        self._grades = dict(zip(self.claims, grader.grade(self.claims), strict=True)) if self.claims else {}
        self.methods = dict.fromkeys(("accuracy", "balanced_accuracy"), f"strict parser v{PARSER_VERSION}")
        self.methods |= {
            "top1": grader.name,
            "top3": grader.name,
            "accuracy_pathmmu_rules": "PathMMU's parser, with guesses",
        }
        if any(prediction.kind == "caption" for prediction in everything):
            from slideseek.tasks.evaluation.meteor import METHOD, meteor_scorer

            self._meteor, self.methods["meteor"] = meteor_scorer(settings.wordnet), METHOD

    def score(self, prediction: Prediction) -> Scored:
        failed = prediction.error is not None or prediction.response is None
        text = "" if failed else prediction.response or ""
        if prediction.kind == "caption":
            caption = without_thinking(text)
            return Scored(prediction, caption or None, {"meteor": self._meteor(prediction.answer, caption)}, failed)
        if prediction.kind == "differential":
            claims = _claims(prediction)
            grades = [self._grades[claim] for claim in claims]
            scores = {"top1": float(grades[:1] == [True]), "top3": float(True in grades)}
            return Scored(prediction, claims[0].diagnosis if claims else None, scores, failed or None in grades)
        given = parse_choice(text, prediction.options)
        scored = Scored(prediction, given, {"accuracy": float(given == prediction.answer)}, failed)
        if self._settings.pathmmu_rules:
            scored.scores["accuracy_pathmmu_rules"] = float(not failed and _right_by_pathmmu(prediction, text))
        return scored


def _claims(prediction: Prediction) -> list[Claim]:
    names = [] if prediction.error is not None else diagnoses_in(prediction.response or "")
    return [Claim(prediction.answer, prediction.site or "", name) for name in names]


def _right_by_pathmmu(prediction: Prediction, text: str) -> bool:
    """The official code cuts an option at its first bracket, and compares texts. Its guess is seeded here by item."""
    options = {key: option.partition(")")[0].strip() for key, option in prediction.options.items()}
    chosen = parse_as_pathmmu(text, options) or random.Random(f"42{prediction.id}").choice(sorted(options))
    return options[prediction.answer].lower() in (options[chosen].lower(), text.lower())
