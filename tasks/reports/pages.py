"""HTML pages. They open offline, and all text in them is escaped."""

import base64
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from slideseek.tasks.files import write_atomically

_TEMPLATES = Path(__file__).parent / "templates"


def percent(share: float) -> str:
    """Never rounds a little down to none, or nearly all up to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{min(share, 0.999) if share < 1 else share:.1%}".replace(".0%", "%")


class Pages:
    """Templates from a package's own folder can extend `base.html` of this one."""

    def __init__(self, module_file: str = __file__) -> None:
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader([Path(module_file).parent / "templates", _TEMPLATES]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters |= {
            "percent": percent,
            "words": lambda name: name.replace("_", " "),
            "sentence": lambda text: text[:1].upper() + text[1:],
            "segment": lambda name: quote(name, safe=""),
            "jpeg": lambda data: Markup("data:image/jpeg;base64,%s") % base64.b64encode(data).decode(),
        }

    def write(self, path: Path, template: str, /, **values: Any) -> None:
        write_atomically(path, self._templates.get_template(template).render(values).encode(errors="replace"))


PAGES = Pages()
