"""Prompts are template files in a `prompts` folder beside the code that uses them."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2


class Prompts:
    def __init__(self, module_file: str) -> None:
        self.folder = Path(module_file).parent / "prompts"
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(self.folder),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        # As a JSON string, other people's text cannot start a line of its own and pass for an instruction.
        self._templates.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    def render(self, name: str, /, **values: Any) -> str:
        return self._templates.get_template(f"{name}.jinja").render(values).strip()

    @cached_property
    def sources(self) -> dict[str, str]:
        return {path.name: path.read_text(encoding="utf-8") for path in sorted(self.folder.glob("*.jinja"))}
