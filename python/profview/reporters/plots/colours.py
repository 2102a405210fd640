"""The colour of a source line or a task: the same as in the timeline, and in every run."""

import struct

# As in viewer/render/colours.js.
_PALETTE = ("#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#aaaa00")


def of_name(name: str) -> str:
    """The colour that the timeline gives `name`, by the FNV-1a hash of its UTF-16 units."""
    mixed = 0x811C9DC5
    for (unit,) in struct.iter_unpack("<H", name.encode("utf-16-le", "surrogatepass")):
        mixed = (mixed ^ unit) * 0x01000193 & 0xFFFFFFFF
    return _PALETTE[(mixed ^ mixed >> 15) % len(_PALETTE)]


def is_group(name: str) -> bool:
    """Whether `name` stands for many or for none, as "(3 others)" does, and so has no colour."""
    return name.startswith("(")
