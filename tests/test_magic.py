"""`%%profview`, in a real IPython. `test_notebook.py` interrupts it in a real JupyterLab."""

import gc
import os
import tempfile

import pytest
from IPython.core.interactiveshell import InteractiveShell
from recording import LEGATE, needs_legate

import profview

pytestmark = pytest.mark.slow

NAP = "import time\ntime.sleep(0.5)\n"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.chdir(tmp_path)
    made = InteractiveShell.instance()
    made.run_line_magic("load_ext", "profview")
    yield made
    made.restore_sys_module_state()
    InteractiveShell.clear_instance()


def test_a_cell_imports_from_the_notebooks_folder_and_leaves_nothing(shell, tmp_path, capsys):
    (tmp_path / "mine.py").write_text("WORD = 'hello'")
    run = shell.run_cell_magic("profview", "kept", f"import mine\nprint(mine.WORD)\n{NAP}")
    assert shell.user_ns["kept"] is run
    assert run.ending == "finished"
    assert capsys.readouterr() == ("hello\n", "")
    shown, _ = shell.display_formatter.format(run, include={"text/plain"})
    assert " finished in " in shown["text/plain"]
    del run, shell.user_ns["kept"]
    gc.collect()
    assert os.listdir(tmp_path / "scratch") == []


def test_a_cell_that_fails_keeps_its_run_and_its_line(shell, tmp_path):
    with pytest.raises(profview.ProfviewError, match="the cell failed"):
        shell.run_cell_magic("profview", "failed -o kept", f"{NAP}[][3]")
    # The line of the magic is the cell's first.
    assert shell.user_ns["failed"].findings["code", "source"].rows() == [("crash", "cell.py:4")]
    with pytest.raises(profview.ProfviewError, match="the cell was not run"):
        shell.run_cell_magic("profview", "-o kept", NAP)
    assert profview.load(tmp_path / "kept").ending == "crash"


@pytest.mark.parametrize(
    ("line", "cell", "said"),
    [
        ("", "def f():\n    return np.ones(n)", "`n` and `np` come from another cell"),
        ("", "n = n + 1", "`n` comes from another cell"),
        ("", "x = 1\n%time x", "line 3 needs IPython"),
        ("my-run", "pass", "no name for a variable"),
        ("-o kept touch", "pass", "'touch' is no flag"),
        ("--durration 5s", "pass", "the cell was not run"),
        ("--max-memory 1KiB", NAP, "did not pass its gates"),
    ],
)
def test_a_mistake_gets_one_sentence(shell, line, cell, said):
    shell.user_ns |= {"n": 5, "np": os}
    with pytest.raises(profview.ProfviewError, match=said):
        shell.run_cell_magic("profview", line, cell)


@needs_legate
def test_a_finding_names_the_cells_own_line(shell, monkeypatch):
    monkeypatch.setenv("LEGATE_CONFIG", "--cpus 1 --sysmem 300")
    monkeypatch.setenv("LEGATE_AUTO_CONFIG", "0")
    cell = (
        "import cupynumeric as np\nu, frames = np.ones(200_000), []\n"
        "for step in range(20):\n    frames.append(u * step)\n"
    )
    run = shell.run_cell_magic("profview", f"--python {LEGATE}", cell)
    assert run.findings.filter(code="leak")["source"].item() == "cell.py:5"
    assert "frames.append(u * step)" in run.findings._repr_html_()
