"""Keeps a cohort's table true while its slides are screened."""

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass, replace

from slideseek.flows.tracking import Run
from slideseek.models.identity import digest_of
from slideseek.tasks.agents.records import Result
from slideseek.tasks.cohort import Entry
from slideseek.tasks.object_storage import is_url
from slideseek.tasks.reports.folder import ResultsFolder
from slideseek.tasks.reports.worklist import Line, write_worklist
from slideseek.tasks.screening import Job, Screened, Screener
from slideseek.tasks.slides import SlideError
from slideseek.tasks.slides.discovery import last_changed

_TABLE_INTERVAL_S = 30


@dataclass(frozen=True)
class CohortSummary:
    out: str
    lines: list[Line]
    screened: int  # in this run; the rest were up to date
    new_failures: int
    stopped: str | None

    @property
    def statuses(self) -> Counter[str]:
        return Counter(line.status for line in self.lines)

    def in_words(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.statuses.most_common())
        stopped = f"Stopped early: {self.stopped}. Run the same command again to go on.\n" if self.stopped else ""
        return (
            f"{len(self.lines)} slide(s): {counts}. {self.screened} screened in this run.\n"
            f"{stopped}Worklist: {self.out}/index.html"
        )


class CohortRun:
    def __init__(self, folder: ResultsFolder, screener: Screener, entries: list[Entry], run: Run) -> None:
        self.folder, self._screener, self._entries, self._run = folder, screener, entries, run
        self._lines: dict[str, Line] = {}
        self._lock, self._published = threading.RLock(), math.inf  # no table until every slide has a row
        self._screened = self._new_failures = 0
        self.stopped: str | None = None

    def triage(self, planned: dict[str, Job], continuing: bool) -> list[Job]:
        """Give every slide a row, and return the jobs still to do."""
        self.folder.remove_debris()
        jobs = []
        for entry in self._entries:
            try:
                job = planned.get(entry.id) or self._screener.job(entry)
            except SlideError as error:
                self._unreadable(entry, str(error))
                continue
            if continuing and (earlier := self._continuable(job)):
                job = replace(job, key=digest_of(job.key, earlier.key), continues=True)
            elif result := self.folder.finished(entry.id, job.key):
                self._lines[entry.id] = replace(Line.of(result), slide=entry.slide, case=entry.case)
                continue
            settle_s = self._screener.settings.settle_s
            settling = settle_s and not is_url(entry.slide) and time.time() - last_changed(entry.slide) < settle_s
            self.leave_pending(entry, "the file may still be being copied" if settling else "not screened yet")
            if not settling:
                jobs.append(job)
        return jobs

    def _continuable(self, job: Job) -> Result | None:
        """Earlier findings still hold only for the same pixels, context and model."""
        earlier, now = self.folder.result(job.entry.id), self._screener.blank_result(job.entry, job)
        same = earlier and (earlier.fingerprint, earlier.model_key) == (now.fingerprint, now.model_key)
        return earlier if earlier and same and earlier.fields and earlier.status != "failed" else None

    def _unreadable(self, entry: Entry, reason: str) -> None:
        result = self._screener.blank_result(entry).model_copy(update={"status": "failed", "reason": reason})
        before = self.folder.result(entry.id)
        if before and (before.status, before.reason) == (result.status, reason):
            self._lines[entry.id] = Line.of(result)
        else:
            self.finish(Job(entry, "", ""), Screened(result))

    def leave_pending(self, entry: Entry, reason: str) -> None:
        result = self._screener.blank_result(entry).model_copy(update={"reason": reason})
        with self._lock:
            self._lines[entry.id] = Line.of(result, saved=False)

    def finish(self, job: Job, screened: Screened) -> bool:
        """Return whether the result was saved."""
        entry, result = job.entry, screened.result
        save = not (job.continues and result.status == "failed")  # that would displace the review it was to extend
        if result.status == "pending":
            self.leave_pending(entry, result.reason)
            return False
        try:
            if save:
                self.folder.save(screened)
        except OSError as error:
            self.stopped = f"results cannot be saved: {error.strerror or error}"
            self.leave_pending(entry, self.stopped)
            return False
        with self._lock:
            self._lines[entry.id] = Line.of(result, saved=save)
            self._screened += 1
            self._new_failures += result.status == "failed"
            timings = {f"{stage}_seconds": seconds for stage, seconds in result.seconds.items()}
            self._run.metrics(
                result.usage.model_dump() | timings | {"fields_viewed": result.fields_viewed}, self._screened
            )
            if save:
                folder = self.folder.slide(entry.id)
                self._run.artifact(folder / "result.json", f"slides/{folder.name}")
            if time.monotonic() - self._published > _TABLE_INTERVAL_S + len(self._lines) / 100:
                self.publish()
        return save

    def publish(self) -> CohortSummary:
        with self._lock:
            self._published = time.monotonic()
            lines = [self._lines[entry.id] for entry in self._entries]
            try:
                self.folder.share(
                    *write_worklist(
                        self.folder.root, lines, {role: m.label for role, m in self._screener.roles.items()}
                    )
                )
            except OSError as error:
                self.stopped = f"the cohort table cannot be saved: {error.strerror or error}"
            return CohortSummary(self.folder.place, lines, self._screened, self._new_failures, self.stopped)
