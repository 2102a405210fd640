"""Fills the files in `templates`, which are in Jinja's language. Text stays text unless `Html`."""

import base64
import json
import zlib
from pathlib import Path
from typing import Any

from minijinja import Environment

from profview.text import printable

SITE_FILES = Path(__file__).parent
# `scripts/bundle-viewer` builds this from the folders `report` and `viewer` of the repository.
BUNDLE = SITE_FILES / "bundle"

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
    return Html(_TEMPLATES.render_template(template, **printable_within(values)))


def bundled(name: str) -> Html:
    """A script, a style sheet or some markup from the bundle."""
    return Html((BUNDLE / name).read_text("utf-8"))


def deflated(data: bytes) -> bytes:
    """`data` compressed and in base64, as `viewer/data/inflate.js` takes it."""
    packer = zlib.compressobj(3, wbits=-zlib.MAX_WBITS)
    return base64.b64encode(packer.compress(data) + packer.flush())


def as_json(value: Any) -> Html:
    """JSON with no "<" in it, which therefore cannot end its script element."""
    return Html(json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


def printable_within(value: Any) -> Any:
    """`value`, with every text in it made safe to show."""
    if isinstance(value, str):
        return value if isinstance(value, Html) else printable(value)
    if isinstance(value, (list, tuple)):
        return list(map(printable_within, value))
    if isinstance(value, dict):
        return {key: printable_within(inner) for key, inner in value.items()}
    return value
