"""The state of one slide's review, and the rules that a supervisor's decision must pass."""

from dataclasses import dataclass, field

from slideseek.configs.screening import ScreenSettings
from slideseek.tasks.agents.caller import Caller, Ledger
from slideseek.tasks.agents.chart import Chart
from slideseek.tasks.agents.explorers import Assignment, Briefing, Exploration
from slideseek.tasks.agents.first_look import plan_first_look
from slideseek.tasks.agents.records import Checklist, Decision, Ending, FieldRecord, Round, Task
from slideseek.tasks.agents.viewer import BadRequestError, check_place, check_tissue

MAX_KEY_FIELDS = 10
_CLOSING_TOKENS = 45_000  # held back for the differential, its checks and the report
_TOKENS_PER_TASK = 6000  # with less to share out, fewer tasks run
_STALL_ROUNDS = 3


@dataclass
class Review:
    briefing: Briefing
    caller: Caller
    fields: list[FieldRecord] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)
    rounds: list[Round] = field(default_factory=list)
    closing: Decision | None = None
    ending: Ending = "converged"
    failure: str = ""

    def __post_init__(self) -> None:
        # A continued review starts with fields and rounds, and its budgets count from here.
        self._fields_before, self._rounds_before = len(self.fields), len(self.rounds)
        self._out_of_tokens = False
        budget = self.settings.max_tokens
        self.caller.ledger.allowance = budget if self.checklist.features else budget - min(budget // 2, _CLOSING_TOKENS)

    @property
    def chart(self) -> Chart:
        return self.briefing.chart

    @property
    def settings(self) -> ScreenSettings:
        return self.briefing.settings

    @property
    def checklist(self) -> Checklist:
        return self.briefing.checklist

    @property
    def rounds_this_run(self) -> list[Round]:
        return self.rounds[self._rounds_before :]

    @property
    def fields_left(self) -> int:
        return self.settings.max_fields - len(self.fields) + self._fields_before

    @property
    def rounds_left(self) -> int:
        return self.settings.max_rounds - len(self.rounds_this_run)

    @property
    def stalled(self) -> bool:
        recent = self.rounds_this_run[-_STALL_ROUNDS:]
        return len(recent) == _STALL_ROUNDS and not any(report.fields for past in recent for report in past.reports)

    @property
    def can_explore(self) -> bool:
        return self.fields_left > 0 and self.rounds_left > 0 and not (self._out_of_tokens or self.stalled)

    @property
    def described(self) -> dict[str, FieldRecord]:
        return {record.id: record for record in self.fields if record.status == "described"}

    def ranked_fields(self) -> list[FieldRecord]:
        """The fields seen, most telling first."""
        seen = [record for record in self.fields if record.seen]
        return sorted(
            seen, key=lambda f: (not f.shows_something, f.unfamiliar, f.downsample, -round(f.suspicion, 2), -f.density)
        )

    def release_closing_tokens(self) -> None:
        self.caller.ledger.allowance = self.settings.max_tokens

    def admit(self, decision: Decision) -> tuple[list[Task], list[str]]:
        """Return the tasks that will run, within the budget, and the objections that go back to the supervisor."""
        wanted, objections = [], []
        if decision.done:
            if owed := plan_first_look(self.chart, self.fields, self.fields_left // 2, self.fields_left):
                objections.append("Some islands had not been surveyed, so the loop surveyed them. Review the findings.")
                wanted = owed
            elif self._lacks_high_power():
                objections.append("No field has been viewed at high power (10x or more), which a diagnosis needs.")
        else:
            for number, task in enumerate(decision.tasks, start=1):
                try:
                    check_place(self.chart, task.box, task.magnification)
                    check_tissue(self.chart, task.box)
                    wanted.append(task.model_copy(update={"box": task.box.clip(self.chart.area)}))
                except BadRequestError as error:
                    objections.append(f"Task {number} was not run: {error}.")
            if not decision.tasks:
                objections.append("Give at least one task, or say that you are done.")
        tasks = self._within_budget(wanted)
        if len(tasks) < len(wanted):
            objections.append(f"The budget allowed only {len(tasks)} of the {len(wanted)} tasks.")
        return tasks, objections

    def _lacks_high_power(self) -> bool:
        return not self.checklist.features and not any(record.power == "high" for record in self.fields)

    def _within_budget(self, wanted: list[Task]) -> list[Task]:
        affordable = max(1, self.caller.ledger.left // _TOKENS_PER_TASK) if self.caller.roles else len(wanted)
        wanted = wanted[: min(self.fields_left, affordable)]
        first, spare = 1 + sum(len(past.reports) for past in self.rounds), self.fields_left - len(wanted)
        tasks = []
        for number, task in enumerate(wanted, start=first):
            extra = min(spare, max(0, task.max_fields - 1))
            spare -= extra
            tasks.append(task.model_copy(update={"number": number, "max_fields": 1 + extra}))
        return tasks

    def assign(self, tasks: list[Task]) -> list[Assignment]:
        """Share the tokens out beforehand, so that explorers at work together cannot overspend between them."""
        ledger, fields = self.caller.ledger, sum(task.max_fields for task in tasks)
        return [
            Assignment(
                task,
                len(self.rounds) + 1,
                self.fields,
                Ledger(ledger.left * task.max_fields // fields, ledger.picture_tokens),
            )
            for task in tasks
        ]

    def record(self, decision: Decision, objections: list[str], explorations: list[Exploration]) -> None:
        self.fields = self.fields + [record for exploration in explorations for record in exploration.fields]
        for exploration in explorations:
            self.images |= exploration.images
            self.caller.ledger.absorb(exploration.ledger)
        self._out_of_tokens = any(e.out_of_tokens for e in explorations) and not any(e.fields for e in explorations)
        reports = [exploration.report for exploration in explorations]
        self.rounds.append(
            Round(number=len(self.rounds) + 1, decision=decision, objections=objections, reports=reports)
        )

    def close(self, decision: Decision) -> None:
        self.closing = decision.model_copy(update={"tasks": []})
        by_choice = decision.done and self.can_explore
        self.ending = "stalled" if self.stalled else "converged" if by_choice else "out_of_budget"

    def key_fields(self) -> list[FieldRecord]:
        """The supervisor's choice, or else the most telling fields; with high-power ones among them if any exist."""
        described = self.described
        most = min(MAX_KEY_FIELDS, self.caller.roles["model"].max_images)
        ranked = [record for record in self.ranked_fields() if record.id in described]
        named = self.closing.key_fields if self.closing else []
        chosen = [described[name] for name in dict.fromkeys(named) if name in described]
        chosen = [record for record in chosen if not record.unfamiliar][:most]
        if not chosen:
            # Normal fields beside a lesion only dilute it.
            telling = [record for record in ranked if record.shows_something]
            chosen = (telling if any(record.power == "high" for record in telling) else ranked)[:most]
        if not any(record.power == "high" for record in chosen):
            chosen = ([record for record in ranked if record.power == "high"][:2] + chosen)[:most]
        return chosen
