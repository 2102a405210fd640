"""Stands in for `legate.core`. It reads the flags, and writes the profile in $PROFILE."""

import atexit
import os
import shlex

CONFIG = os.environ.get("LEGATE_CONFIG", "")
FLAGS = shlex.split(os.environ.get("LEGION_DEFAULT_ARGS", ""))


def _open(words, flag, name=""):
    paths = [words[at + 1] + name for at, word in enumerate(words) if word == flag]
    path = paths and paths[-1].lstrip("+").replace("%", str(Runtime.node_id))
    return path and os.open(path, os.O_WRONLY | os.O_CREAT)


class Runtime:
    node_id, node_count = int(os.environ.get("PMI_RANK", 0)), int(os.environ.get("PMI_SIZE", 1))

    def finish(self):
        os.write(profile, _records.read())


def get_legate_runtime():
    return Runtime()


def track_provenance():
    return lambda call: call


log = _open(FLAGS, "-logfile")
profile = _open(FLAGS, "-lg:prof_logfile") or _open(CONFIG.split(), "--logdir", "/legate_%.prof")
_records = open(os.environ["PROFILE"], "rb")  # noqa: SIM115
os.write(profile, _records.read(5000))
atexit.register(lambda: Runtime().finish())
