"""maturin's build backend, after making the `profview` command executable again.

maturin's source distribution drops the executable bit. A wheel that is built from it would lack the
bit too, and pip would install a command that cannot be run.
"""

import os

from maturin import *  # noqa: F403

_COMMAND = "python/data/scripts/profview"

if not os.stat(_COMMAND).st_mode & 0o100:
    os.chmod(_COMMAND, 0o755)
