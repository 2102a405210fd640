"""Fills the files in `templates`, which are in Jinja's language. Text stays text unless `Html`."""

from pathlib import Path
from typing import Any

from minijinja import Environment

from profview.text import printable

SITE_FILES = Path(__file__).parent

_TEMPLATES = Environment(
    loader=lambda name: (SITE_FILES / "templates" / name).read_text("utf-8"),
    undefined_behavior="strict",
    trim_blocks=True,
    lstrip_blocks=True,
)


class Html(str):
    """Markup of our own, which a template takes as it is."""

    def __html__(self) -> str:
        return self


def render(template: str, /, **values: Any) -> Html:
    """The file `template`, filled with `values`."""
    return Html(_TEMPLATES.render_template(template, **_printable(values)))


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return value if isinstance(value, Html) else printable(value)
    if isinstance(value, (list, tuple)):
        return list(map(_printable, value))
    if isinstance(value, dict):
        return {key: _printable(inner) for key, inner in value.items()}
    return value
