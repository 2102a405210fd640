"""What a change would save: checks the question, asks the core, and words the answer."""

import difflib
import numbers
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from profview import _core, arguments, units
from profview.errors import UsageError
from profview.reporters import terms
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row, Tables

WITHOUT = ("waits", "mapper", "runtime")
MAX_FACTOR = 10**6
MAX_PROCESSORS = 64
# A smaller gain is within the noise between two runs.
MIN_GAIN = 0.03
MOST_NAMES = 5
_RECORD = ". Only `profview record` keeps the callers of a line, and the lines that launch nothing"


class Change(NamedTuple):
    """What is to be different, with the names as the user wrote them."""

    faster: dict[str, float]
    without: list[str]
    processors: int | None

    @classmethod
    def checked(
        cls, faster: Mapping[str, float] | None, without: Sequence[str], processors: str | None
    ) -> "Change":
        """The change, if each part makes sense."""
        arguments.check_type("faster", faster, Mapping, 'a dict such as {"flux": 2}')
        factors = {
            arguments.string("a name in faster", name): _factor(name, factor)
            for name, factor in (faster or {}).items()
        }
        for word in without:
            if word not in WITHOUT:
                raise UsageError(f"a replay can be without {_listed(WITHOUT)}, but not {word!r}")
        return cls(factors, list(dict.fromkeys(without)), _multiple(processors))

    @property
    def is_empty(self) -> bool:
        """Whether it changes nothing."""
        return not any(self)


def parse_faster(texts: Sequence[str]) -> dict[str, float]:
    """The names and factors in texts such as "flux=2" and "heat.py:9=1.5x"."""
    factors = {}
    for text in texts:
        found = re.fullmatch(r"(.+)=\s*(\d+\.?\d*|\.\d+)x?", text.strip())
        if not found:
            raise UsageError(
                f"--faster takes a name and how many times as fast it runs, as in flux=2, "
                f"not {text!r}"
            )
        factors[found[1].strip()] = float(found[2])
    return factors


def _factor(name: str, factor: object) -> float:
    is_number = isinstance(factor, numbers.Real) and not isinstance(factor, bool)
    if not is_number or not 1 / MAX_FACTOR <= (value := float(factor)) <= MAX_FACTOR:  # type: ignore[arg-type]
        raise UsageError(
            f"the factor for {name} must be a number above 0 and up to {MAX_FACTOR:,}, "
            f"not {factor!r}"
        )
    return value


def _multiple(text: object) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,9})x", text.strip()) if isinstance(text, str) else None
    if not found or not 2 <= int(found[1]) <= MAX_PROCESSORS:
        raise UsageError(
            f"processors must be a whole multiple from 2x to {MAX_PROCESSORS}x, not {text!r}"
        )
    return int(found[1])


def _listed(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _last_part(name: str) -> str:
    """A name without its folders, namespace or class."""
    is_line = re.search(r":\d+$", name)
    return re.split("/" if is_line else r"::|\.", name)[-1].lower()


def _resolve(given: str, known: Sequence[str], hint: str) -> str:
    """The one of `known` that the user means. It may be shortened, or have more of its path."""
    if given in known:
        return given
    wanted = _last_part(given)
    fitting = [
        name
        for name in known
        if _last_part(name) == wanted
        and (name.lower().endswith(given.lower()) or given.lower().endswith(name.lower()))
    ]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise UsageError(f"{given!r} could be {_listed(fitting[:MOST_NAMES])}; write it in full")
    raise UsageError(
        f"no task, line or function of this run is called {given!r}; "
        f"the nearest: {', '.join(_nearest(given, known))}{hint}"
    )


def _nearest(given: str, known: Sequence[str]) -> list[str]:
    """For a line, the nearest lines of its file, and otherwise the names spelled most alike."""
    wanted = _last_part(given)
    file, _, line = wanted.rpartition(":")
    if line.isdecimal():
        lines = [
            name for name in known if re.fullmatch(rf"{re.escape(file)}:\d+", _last_part(name))
        ]
        if lines:
            lines.sort(key=lambda name: abs(float(name.rpartition(":")[2]) - float(line)))
            return lines[:MOST_NAMES]

    def likeness(name: str) -> float:
        own = _last_part(name)
        return (wanted in own) + difflib.SequenceMatcher(None, wanted, own).ratio()

    return sorted(known, key=likeness, reverse=True)[:MOST_NAMES]


def predict(tables: Tables, change: Change) -> _core.Table:
    """A row for the change or, if it is empty, for each that is worth trying."""
    tables.with_events()
    profile = tables.with_outline()
    known = list(dict.fromkeys(profile.what_if_names().column("name")))
    hint = _RECORD if terms.is_python(tables) and not tables.job else ""
    faster = {_resolve(name, known, hint): factor for name, factor in change.faster.items()}
    return profile.what_if(list(faster.items()), change.without, change.processors)


def _measured(row: Row) -> str:
    """What was timed: "steps 1 to 19"."""
    if not row["steps"]:
        return "the work"
    first, last = row["first_step"], row["first_step"] + row["steps"] - 1
    return f"step {first}" if first == last else f"steps {first} to {last}"


def _gain(row: Row) -> float:
    return float(row["saved_ns"] / (row["measured_ns"] or 1))


def _limit(row: Row) -> str:
    return f"{row['limit']} ({row['limit_share']:.0%})"


def answer(row: Row) -> str:
    """The prediction for one change, in sentences."""
    before, after = units.duration(row["measured_ns"]), units.duration(row["predicted_ns"])
    gain = _gain(row)
    text = f"{_measured(row).capitalize()} would take "
    if abs(gain) < MIN_GAIN:
        text += f"about as long as now: {after} against {before}."
    else:
        way = "less" if gain > 0 else "more"
        text += f"{after} instead of {before}, which is {abs(gain):.0%} {way}."
    text += f" The largest part of the critical path would then be {_limit(row)}."
    return " ".join([text, *row["assumes"]])


def basis(row: Row) -> str:
    """How far the replay can be trusted."""
    error = max(abs(row["replay_error"]), 0.001)
    text = f"With no change, the replay is within {units.percent(error)} of the log."
    if row["replayed_steps"] != row["steps"]:
        text += f" {row['replayed_steps']:,} typical steps stand for all {row['steps']:,}."
    return text


def gains(rows: Sequence[Row]) -> list[Row]:
    """The changes that would save enough to see."""
    return [row for row in rows if row["predicted_ns"] is not None and _gain(row) >= MIN_GAIN]


def opening(rows: Sequence[Row]) -> str:
    """The sentence above the list of changes."""
    took = f"{_measured(rows[0]).capitalize()} took {units.duration(rows[0]['measured_ns'])}."
    if gains(rows):
        return f"{took} These changes would save most, each by itself."
    return f"{took} No change that has a figure would save {MIN_GAIN:.0%} of that."


def table(rows: Sequence[Row], top: int) -> TableModel:
    """The changes that would gain most."""
    shown = [row | {"gain": _gain(row), "then": _limit(row)} for row in gains(rows)]
    columns = [
        Column("Change", "change"),
        quantity("would take", "predicted_ns", units.duration),
        quantity("saves", "gain", "{:.0%}".format),
        Column("then most of the time", "then", drop_order=1),
    ]
    return TableModel(columns, shown[:top], len(shown))


def notes(rows: Sequence[Row], top: int) -> list[str]:
    """What follows the list: what its figures assume, and the changes that it leaves out."""
    useful = gains(rows)
    said = [
        f"{units.capitalized(row['change'])}: {' '.join(row['assumes'])}"
        for row in useful[:top]
        if row["assumes"]
    ]
    useless = [row["change"] for row in rows if not row["reason"] and row not in useful]
    if useless:
        said.append(f"These would save under {MIN_GAIN:.0%}: {'; '.join(useless)}.")
    said += [f'No figure for "{row["change"]}". {row["reason"]}' for row in rows if row["reason"]]
    if useful:
        flags = shlex.join(word for row in useful[:2] for word in row["flags"])
        said.append(f"{basis(rows[0])} To try your own changes, add flags such as {flags}")
    return said
