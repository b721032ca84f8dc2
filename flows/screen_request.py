"""The arguments of `screen`, checked before any service starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slideseek.configs.base import merged
from slideseek.configs.errors import InputError
from slideseek.configs.screening import ScreenSettings
from slideseek.tasks.cohort import Entry, read_cohort
from slideseek.tasks.plans import Plan

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class ScreenRequest:
    entries: list[Entry]
    settings: ScreenSettings
    saved_plan: Plan | None

    @classmethod
    def of(
        cls, inputs: Location | Sequence[Location], config: Location | None, options: dict[str, Any]
    ) -> "ScreenRequest":
        given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        settings = ScreenSettings.load(config, **options)
        if not any(str(path).lower().endswith(".json") for path in given):
            request = cls(read_cohort(given), settings, None)
        elif len(given) > 1:
            raise InputError("a saved plan must be the only input")
        else:
            plan = Plan.read(Path(given[0]))
            # Consent is given for each run; a file cannot carry it.
            saved = plan.settings.model_dump(exclude={"allow_remote"})
            settings = ScreenSettings.checked(merged(saved, settings.model_dump(exclude_unset=True)))
            request = cls([slide.entry for slide in plan.slides], settings, plan)
        settings.roles()
        return request
