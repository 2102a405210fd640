"""Installs an earlier commit of profview, once, under `target/commits`."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from measure import ROOT

HOME = ROOT / "target" / "commits"


def python_of(commit: str) -> Path:
    """A Python that has the profview of `commit`."""
    resolve = ["git", "rev-parse", "--verify", "--quiet", f"{commit}^{{commit}}"]
    found = subprocess.run(resolve, cwd=ROOT, capture_output=True, text=True, check=False)
    if found.returncode:
        sys.exit(f"This repository has no commit {commit}.")
    name = found.stdout.strip()
    folder = HOME / name
    python = folder / "bin" / "python"
    if not (folder / "bin" / "profview").exists():
        print(f"Building {commit} in {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        venv.create(folder, with_pip=True)
        # The commits share one build folder, so that libraries are compiled only once.
        environment = os.environ | {"CARGO_TARGET_DIR": str(HOME / "target")}
        install = [str(python), "-m", "pip", "install", "--quiet", f"git+{ROOT.as_uri()}@{name}"]
        subprocess.run(install, check=True, env=environment)
    return python
