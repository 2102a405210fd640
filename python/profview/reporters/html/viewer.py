"""The timeline viewer as a document of its own, which a report or a notebook shows in a frame."""

from pathlib import Path

from profview.output import drafts
from profview.reporters.html import page, program, run_data
from profview.reporters.html.render import SITE_FILES, Html, bundled
from profview.tables import Tables

# The data takes about this much for each task, meta task, copy, fill or instance, or more.
_LEAST_BYTES_PER_ITEM = 40


def has_timeline(tables: Tables) -> bool:
    """Whether the run has anything to draw."""
    return bool(
        any(tables["memories"].column("peak_bytes"))
        or any(tables["processors"].column("busy_ns"))
        or len(tables["channels"])
    )


def write_files(tables: Tables, folder: Path) -> None:
    """Write `timeline.html` into a site's `folder`, and the scripts that it loads into `data`."""
    (folder / "data").mkdir()
    _write_data(tables, folder / "data")
    (folder / "timeline.html").write_text(_document(tables, "", []), "utf-8")


def document(
    tables: Tables, address: str = "", max_bytes: int | None = None, *, internals: bool = True
) -> Html | None:
    """The viewer with all its data, which opens at `address`. A tile is inflated when it is shown.

    Returns None if the data is over `max_bytes`. The counts tell that of a large run at no cost.
    Without `internals`, it lacks Legion's own tasks and calls, and the critical path.
    """
    counts = tables.row("counts")
    items = sum(counts[key] for key in ("tasks", "copies", "fills", "instances"))
    items += counts["meta_tasks"] if internals else 0
    if max_bytes is not None and items * _LEAST_BYTES_PER_ITEM > max_bytes:
        return None
    with drafts.temporary_folder() as folder:
        _write_data(tables, folder, internals=internals)
        paths = sorted(folder.iterdir())
        if max_bytes is not None and sum(path.stat().st_size for path in paths) > max_bytes:
            return None
        return _document(tables, address, [Html(path.read_text("ascii")) for path in paths])


def _write_data(tables: Tables, folder: Path, *, internals: bool = True) -> None:
    tables.with_events().write_timeline(folder, internals=internals)
    (folder / "program.js").write_text(program.script(tables), "ascii")
    (folder / "run.js").write_text(run_data.script(tables), "ascii")


def _document(tables: Tables, address: str, data: list[Html]) -> Html:
    theme = Html((SITE_FILES / "frame.js").read_text("utf-8"))
    return page.document(
        "timeline.html",
        tables,
        address=address,
        styles=bundled("viewer.css"),
        viewer=bundled("viewer.html"),
        scripts=[theme, bundled("viewer.js"), *data],
    )
