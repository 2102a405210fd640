"""Starts the hook, and then steps aside for the `sitecustomize` that this one hides."""

import importlib
import os
import sys

try:
    if sys.version_info >= (3, 9):  # noqa: UP036
        importlib.import_module("_profview_hook.start").start()
finally:
    _here = os.path.dirname(os.path.abspath(__file__))
    # Without the recorder, an empty entry may have stood here, which is the working directory.
    if os.environ.get("PROFVIEW_EMPTY_ENTRY") and os.pathsep in os.environ.get("PYTHONPATH", ""):
        sys.path[:] = [os.getcwd() if entry == _here else entry for entry in sys.path]
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    # Python expects the module to be there afterwards, and says nothing if it cannot be imported.
    _ours = sys.modules.pop("sitecustomize")
    importlib.import_module("sitecustomize")
