"""The time zone in which a text log's local times were written."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

from profview.errors import UsageError


def parse(name: str | None) -> tzinfo | None:
    """The zone called "Europe/Berlin", "UTC" or "+02:00". None is this machine's."""
    if name is None:
        return None
    if found := re.fullmatch(r"(?:UTC|GMT)?(?:([+-])([01]?\d)(?::?([0-5]\d))?)?|Z", name, re.I):
        sign, hours, minutes = found.groups("0")
        return timezone(int(sign + "1") * timedelta(hours=int(hours), minutes=int(minutes)))
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(
            f"{name!r} is not a time zone; write Europe/Berlin, UTC or +02:00"
        ) from None


def offset_ns(zone: tzinfo | None, unix_ns: int | None) -> int:
    """How far `zone` was ahead of UTC at a moment, or is now."""
    moment = datetime.now(timezone.utc)
    if unix_ns is not None and unix_ns > 0:
        moment = datetime.fromtimestamp(unix_ns // 10**9, timezone.utc)
    return round((moment.astimezone(zone).utcoffset() or timedelta()).total_seconds()) * 10**9


def local_name(unix_ns: int | None) -> str:
    """This machine's zone at a moment, as `parse` takes it."""
    minutes = offset_ns(None, unix_ns) // (60 * 10**9)
    return f"{'+-'[minutes < 0]}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
