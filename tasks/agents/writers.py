"""Report writers. Each ties every finding to a field."""

from dataclasses import dataclass
from typing import Protocol

from slideseek.models.interface import user
from slideseek.models.structured import UnusableReplyError
from slideseek.tasks.agents.caller import PROMPTS, Caller, system_prompt
from slideseek.tasks.agents.grounding import require_viewed, split_stain_claims
from slideseek.tasks.agents.records import FieldRecord, Finding, Narrative, Result
from slideseek.tasks.slides.scale import Scale


class Writer(Protocol):
    def write(self, result: Result, fields: list[FieldRecord]) -> Narrative: ...


class BuiltinWriter:
    def write(self, result: Result, fields: list[FieldRecord]) -> Narrative:
        by_text: dict[str, list[str]] = {}
        for field in fields:
            if field.finding:
                by_text.setdefault(field.finding, []).append(field.id)
        if diagnosis := result.diagnosis:
            summary = f"{diagnosis.primary}, from {', '.join(diagnosis.cited)}. {diagnosis.reasoning}".strip()
        else:
            summary = " ".join(f"{row.feature}: {row.verdict.replace('_', ' ')}." for row in result.evidence)
        return Narrative(summary=summary, findings=[Finding(text=text, fields=ids) for text, ids in by_text.items()])


@dataclass(frozen=True)
class LLMWriter:
    caller: Caller
    scale: Scale

    def write(self, result: Result, fields: list[FieldRecord]) -> Narrative:
        def check(reply: Narrative) -> None:
            if not reply.findings or not all(finding.fields for finding in reply.findings):
                raise UnusableReplyError("did not tie each finding to a field")
            cited = [name for finding in reply.findings for name in finding.fields]
            texts = [finding.text for finding in reply.findings]
            require_viewed(
                [field.id for field in result.fields if field.status == "described"], cited, reply.summary, *texts
            )

        material = user(
            PROMPTS.render("writer_material", result=result, context=result.context, fields=fields, scale=self.scale)
        )
        reply = self.caller.ask_for(
            Narrative, "writer", "report", [system_prompt("writer", Narrative), material], check
        )
        stain = result.context.stain
        findings = [Finding(text=split_stain_claims(f.text, stain)[0], fields=f.fields) for f in reply.findings]
        return Narrative(summary=split_stain_claims(reply.summary, stain)[0], findings=[f for f in findings if f.text])
