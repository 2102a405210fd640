"""The colours of source lines and tasks, which the plots and the timeline share."""

import colorsys
import struct

from profview.tables import Tables

# As in viewer/render/colours.js. Most are from Paul Tol's light scheme, which stays distinct under
# the common kinds of colour blindness.
_PALETTE = ("#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#bb99ee")
# For the lines that matter less. These lie between the first ones, and dark text reads on them too.
_MORE = ("#ddaa44", "#99ee99", "#dd77bb", "#aa9977", "#ffccaa", "#55ccdd", "#77aa55", "#ddccff")
# Hues that are this share of a turn apart never repeat, and stay evenly spread.
_GOLDEN_TURN = 0.381966


def _hash(name: str) -> int:
    """The FNV-1a hash of a name's UTF-16 units."""
    mixed = 0x811C9DC5
    for (unit,) in struct.iter_unpack("<H", name.encode("utf-16-le", "surrogatepass")):
        mixed = (mixed ^ unit) * 0x01000193 & 0xFFFFFFFF
    return mixed ^ mixed >> 15


def of_name(name: str) -> str:
    """The colour of a name that `of_run` does not have. Other names may have it too."""
    return _PALETTE[_hash(name) % len(_PALETTE)]


def of_run(tables: Tables) -> dict[str, str]:
    """A colour of its own for each of a run's lines, or for each task where there are no lines.

    The 8 that matter most get the clearest colours, the next 8 other strong ones, and the rest
    muted ones. Within those, a name's hash says which it tries first, so that it tends to keep its
    colour from one run to the next.
    """
    found: dict[str, str] = {}
    free = [list(_PALETTE), list(_MORE)]
    for rank, name in enumerate(_by_weight(tables)):
        tier = rank // len(_PALETTE)
        if tier < len(free):
            palette = (_PALETTE, _MORE)[tier]
            first = _hash(name) % len(palette)
            found[name] = next(it for it in palette[first:] + palette if it in free[tier])
            free[tier].remove(found[name])
        else:
            parts = colorsys.hls_to_rgb(rank * _GOLDEN_TURN % 1, 0.66 + 0.07 * (rank % 3), 0.28)
            found[name] = "#" + "".join(f"{round(255 * part):02x}" for part in parts)
    return found


def _by_weight(tables: Tables) -> list[str]:
    """The lines that findings blame, and then all by their share of the time or of held bytes."""
    lines = tables["lines"]
    held = sum(filter(None, lines.column("held_bytes"))) or 1
    rows = zip(*map(lines.column, ("source", "share", "steps_share", "held_bytes")), strict=True)
    weights = {
        source: max(whole or 0, steps or 0, (size or 0) / held)
        for source, whole, steps, size in rows
    }
    weights |= dict.fromkeys(filter(None, tables["findings"].column("source")), 2)
    names = [name for name in weights if name and not is_group(name)]
    return sorted(names, key=lambda name: (-weights[name], name))


def is_group(name: str) -> bool:
    """Whether `name` stands for many or for none, as "(3 others)" does, and so has no colour."""
    return name.startswith("(")
