import compileall
import json
import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from fork_server import TIMEOUT, ForkServer
from hypothesis import HealthCheck, settings
from logwriter import SAMPLES
from viewing import settled

import profview

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

CORPUS = (
    Path(os.environ["PROFVIEW_CORPUS"]).resolve() if os.environ.get("PROFVIEW_CORPUS") else None
)
CASES = Path(os.environ["PROFVIEW_CASES"]).resolve() if os.environ.get("PROFVIEW_CASES") else None
RING = SAMPLES / "legion2309-ring-4n"
COMMAND = [sys.executable, "-m", "profview"]


def pytest_addoption(parser):
    parser.addoption("--update-snapshots", action="store_true", help="Rewrite the snapshots.")
    parser.addoption(
        "--extend-interface",
        action="store_true",
        help="Add what is new to tests/interface. Nothing is ever taken out.",
    )


def pytest_sessionstart():
    # Under PYTHONDONTWRITEBYTECODE, every process of the tests would compile the package anew.
    compileall.compile_dir(Path(profview.__file__).parent, quiet=1)


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


def _outside(variable, folder, name):
    """A run from outside the repository. A wrong name fails, so that no test is lost unnoticed."""
    if folder is None:
        pytest.skip(f"{variable} is not set")
    assert (folder / name).exists(), f"{variable} does not hold {name}"
    return folder / name


def corpus(name):
    return _outside("PROFVIEW_CORPUS", CORPUS, name)


def case(name):
    return _outside("PROFVIEW_CASES", CASES, name)


def codes(run):
    """Each diagnostic's count, by its code."""
    return dict(run.diagnostics.select("code", "count").iter_rows())


def message(run, code):
    return run.diagnostics.filter(code=code)["message"].item()


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))


@pytest.fixture(scope="session")
def fork_server():
    server = ForkServer()
    with server.process:
        yield server


@pytest.fixture
def cli(tmp_path, fork_server):
    """Runs the command in an empty folder, and checks its exit code.

    With `env` or options for `subprocess.run`, it starts a new Python for that.
    """

    def run(*arguments, code=0, env=None, **options):
        if env or options:
            options |= {"env": os.environ | (env or {}), "cwd": tmp_path, "timeout": TIMEOUT}
            done = subprocess.run([*COMMAND, *arguments], capture_output=True, **options)
        else:
            done = fork_server.run(arguments, tmp_path, dict(os.environ))
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr
        assert "panicked" not in done.stderr
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def write(tmp_path):
    """Writes logs or bytes to files in a new folder, and returns their paths."""
    folders = count()

    def write(*logs):
        folder = tmp_path / f"run{next(folders)}"
        folder.mkdir()
        paths = [folder / f"log_{index}.prof" for index in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(bytes(log))
        return paths

    return write


@pytest.fixture
def load(write):
    return lambda *logs, **options: profview.load(write(*logs), **options)


@pytest.fixture
def both(write, cli):
    """Opens logs through `load` and through the command, which must agree; returns the run."""

    def both(*logs):
        paths = write(*logs)
        run = profview.load(paths)
        assert strict_json(cli(*paths, "--json").stdout) == run.summary()
        printed = cli(*paths)
        for code in run.diagnostics["code"]:
            assert f"[{code}]" in printed.stderr
        for name in run.table_names:
            for column in run.table(name):
                assert not column.dtype.is_float() or column.is_finite().all(), (name, column.name)
                if column.name.endswith(("duration_ns", "running_ns", "wait_ns", "busy_ns")):
                    assert (column >= 0).all(), (name, column.name)
        return run

    return both


@pytest.fixture(scope="session")
def ring():
    return profview.load(RING)


@pytest.fixture(scope="session")
def browser():
    """Chromium. On CI a missing browser fails the tests instead of skipping them."""
    from playwright.sync_api import sync_playwright

    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a page; afterwards checks that it logged no error and asked only for its own files."""
    problems, contexts = [], []

    def visit(address, **options):
        address = address if isinstance(address, str) else address.as_uri()
        home = (address.split("#")[0].rsplit("/", 1)[0], "data:", "blob:", "about:")
        options = {"viewport": {"width": 1400, "height": 900}, **options}
        context = browser.new_context(offline=address.startswith("file:"), **options)
        contexts.append(context)
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("console", lambda entry: entry.type == "error" and problems.append(entry.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append("a script ran"), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(home) or problems.append(sent.url))
        page.goto(address)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert problems == []


def contents(folder):
    """The bytes of each file in a folder, by its name."""
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_same(run, other):
    assert run.summary() == other.summary()
    for name in run.table_names:
        assert run.table(name).equals(other.table(name)), name


@pytest.fixture
def serve(tmp_path):
    """Starts the command as a server on a free port; returns the process and what it printed."""
    started = []

    def serve(*arguments, env=None):
        (tmp_path / "scratch").mkdir(exist_ok=True)
        env = os.environ | {"TMPDIR": str(tmp_path / "scratch"), "BROWSER": "true"} | (env or {})
        command = [*COMMAND, *arguments, "--port", "0"]
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)
        )
        line = next(line for line in started[-1].stdout if line.startswith("Serving"))
        return started[-1], line.split()[1], next(started[-1].stdout)

    yield serve
    for process in started:
        process.terminate()
        process.communicate(timeout=30)


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    """Writes a run's timeline as a site has it, once for each sample, and gives its path."""
    from profview.reporters.html.viewer import write_files

    made = {}

    def site_of(logs):
        if logs not in made:
            folder = tmp_path_factory.mktemp("site")
            write_files(profview.load(logs)._tables, folder)
            made[logs] = folder / "timeline.html"
        return made[logs]

    return site_of


@pytest.fixture
def viewer(sites, visit, write):
    """Opens the timeline of a sample or of written logs from `file://`, on a laptop's screen."""

    def viewer(*logs, at="", **options):
        folder = logs[0] if isinstance(logs[0], Path) else write(*logs)[0].parent
        laptop = {"width": 1366, "height": 768}
        return settled(visit(f"{sites(folder).as_uri()}#{at}", viewport=laptop, **options))

    return viewer
