"""Conditions on a run that make the command exit 1, for use in CI."""

from typing import NamedTuple

from profview.tables import Tables


class Gates(NamedTuple):
    """What the user will not accept."""

    strict: bool = False

    def enforce(self, tables: Tables) -> None:
        """Exit 1 if any gate trips."""
        if self.strict and any(row["severity"] == "warning" for row in tables.rows("diagnostics")):
            raise SystemExit(1)
