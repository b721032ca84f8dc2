"""What a review records. `Result` is the format of result.json."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from slideseek.data_catalog.vocabulary import Category
from slideseek.tasks.slides.geometry import Box
from slideseek.tasks.slides.scale import Power

FORMAT_VERSION = 1

Status = Literal["ok", "incomplete", "surveyed", "no_tissue", "failed", "pending"]
Verdict = Literal["yes", "no", "uncertain", "not_assessable"]
Confidence = Literal["low", "high"]
Ending = Literal["converged", "out_of_budget", "stalled", "partly_unread", "agent_failed"]


class Context(BaseModel):
    """All that a model is told about the patient and the specimen."""

    site: str | None = None
    sex: str | None = None
    stain: str | None = None
    context: str | None = None


class Usage(BaseModel):
    calls: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cached_tokens: int = 0
    cost: float = 0.0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens

    def __add__(self, other: "Usage") -> Self:
        return type(self)(**{name: value + getattr(other, name) for name, value in self})


class Answer(BaseModel):
    verdict: Verdict
    note: str = ""


class FieldRecord(BaseModel):
    """Only a `described` field was seen by a model. `picked` means that there was no model."""

    id: str
    box: Box
    mpp: float | None
    downsample: float
    power: Power
    region: str
    round: int
    density: float
    status: Literal["described", "picked", "undescribed", "unread"]
    finding: str = ""
    problem: str = ""
    lesion: Verdict = "not_assessable"  # at any power; it steers the walk
    suspicion: float = 0.5
    resolvable: bool = True
    unfamiliar: bool = False  # unlike anything that the model was trained on
    answers: dict[str, Answer] = Field(default_factory=dict)  # by feature
    flagged: list[str] = Field(default_factory=list)  # claims about a stain that the slide does not have

    @property
    def seen(self) -> bool:
        return self.status in ("described", "picked")

    @property
    def shows_something(self) -> bool:
        return self.lesion == "yes" or any(answer.verdict == "yes" for answer in self.answers.values())


class Task(BaseModel):
    """One explorer's assignment. The loop gives it its number and trims its budget."""

    box: Box
    magnification: float
    features: str = ""
    context: str = ""
    max_fields: int = 1
    number: int = 0
    by_loop: bool = False


class TaskReport(BaseModel):
    task: Task
    fields: list[str] = Field(default_factory=list)
    key_fields: list[str] = Field(default_factory=list)
    summary: str = ""
    problem: str = ""


class Decision(BaseModel):
    """One turn of the supervisor. `reasoning` says why it keeps or changes course."""

    reasoning: str = ""
    hypotheses: list[str] = Field(default_factory=list)
    plan: str = ""
    tasks: list[Task] = Field(default_factory=list)
    done: bool = False
    key_fields: list[str] = Field(default_factory=list)
    confidence: Confidence | None = None


class Round(BaseModel):
    number: int
    decision: Decision
    objections: list[str] = Field(default_factory=list)  # the loop's, which the supervisor reads next turn
    reports: list[TaskReport] = Field(default_factory=list)


class Diagnosis(BaseModel):
    primary: str
    differentials: list[str]
    category: Category
    cited: list[str]
    reasoning: str = ""
    confidence: Confidence = "low"
    confidence_reason: str = ""
    stated_confidence: dict[str, Confidence] = Field(default_factory=dict)  # by role


class Checklist(BaseModel):
    features: dict[str, float] = Field(default_factory=dict)  # the coarsest mpp at which each can be judged
    source: Literal["none", "user", "model", "fallback"] = "none"
    fallback_reason: str = ""


class Evidence(BaseModel):
    feature: str
    verdict: Verdict
    cited: list[str]
    mpp: float
    seen_closely: bool
    share_judged: float  # of the tissue, in fields that answered yes or no
    contradictions: list[str] = Field(default_factory=list)


class Finding(BaseModel):
    text: str
    fields: list[str]


class Narrative(BaseModel):
    summary: str
    findings: list[Finding]


class RegionRecord(BaseModel):
    label: str
    box: Box
    area_mm2: float | None
    share_seen: float = 0.0
    surveyed: bool = False


class SlideFacts(BaseModel):
    width: int
    height: int
    bounds: Box
    overview: Box  # the area that the thumbnail shows
    format: str
    scale_source: str
    colour: str
    quality_flags: list[str]
    unread: list[Box]


class Result(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str
    slide: str
    key: str = ""  # a hash of the slide, its context, the settings, the prompts and the models
    continues: list[str] = Field(default_factory=list)  # the keys of the reviews that this one extends
    fingerprint: str = ""
    model_key: str = ""
    case: str | None = None
    status: Status
    reason: str = ""
    retry: bool = False  # whether a failure may pass without the slide changing
    mpp: float | None = None
    facts: SlideFacts | None = None
    context: Context = Field(default_factory=Context)
    question: str | None = None
    scope: Box | None = None
    checklist: Checklist = Field(default_factory=Checklist)
    regions: list[RegionRecord] = Field(default_factory=list)
    fields: list[FieldRecord] = Field(default_factory=list)
    rounds: list[Round] = Field(default_factory=list)
    closing: Decision | None = None
    ending: Ending | None = None
    coverage: dict[Power, float] = Field(default_factory=dict)  # the share of tissue seen at this power or higher
    key_fields: list[str] = Field(default_factory=list)
    diagnosis: Diagnosis | None = None
    evidence: list[Evidence] = Field(default_factory=list)
    narrative: Narrative | None = None
    warnings: list[str] = Field(default_factory=list)  # whatever invalidates the result; reports lead with these
    limitations: list[str] = Field(default_factory=list)
    models: dict[str, str] = Field(default_factory=dict)  # by role
    evaluation: str | None = None  # the model's latest benchmark scores when the slide was screened
    usage: Usage = Field(default_factory=Usage)
    seconds: dict[str, float] = Field(default_factory=dict)

    def answers(self, key: str) -> bool:
        """Whether running the job with this key again would only give this, or something that this extends."""
        return key in (self.key, *self.continues) and self.status != "pending" and not self.retry

    @property
    def fields_viewed(self) -> int:
        return sum(field.status != "unread" for field in self.fields)
