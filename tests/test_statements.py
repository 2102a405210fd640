"""What a site carries of a program."""

import shutil

import pytest
from logwriter import SAMPLES
from outputs import readable

from profview.reporters.html.statements import excerpt

# In each program, `>` marks a line with figures and `+` another that is carried. After ` => ` is
# what is carried of a line, where that differs.
PROGRAMS = {
    "whole statement.py": """
  KEY = "SECRET"
+ total = add(  # SECRET => total = add(
      # SECRET
>     a,  # its own comment
+     "é#",
+ ); KEY = "SECRET" => )
  KEY = "SECRET"
""",
    "headers.py": '''
  class Solver(key="SECRET"):
      @retry("SECRET")
+     async def step(self, key="SECRET",  # SECRET =>     async def step(self, key=…,
+                    *, other=("é", =>                    *, other=…
+                    "SECRET")) -> None: => ) -> None:
          """SECRET"""
          for early in "SECRET":
              pass
+         while going:
              if key == "SECRET":
                  with open("SECRET"):
                      try:
                          pass
                      except KeyError("SECRET"):
>                         x = y + 1
''',
    "figures in a header.py": """
+ if (a and
>         x.sum() > 0):
      # SECRET
      KEY = "SECRET"
  match key:
      case "SECRET":
+         for i in range(3):
              @wrap("SECRET")
              def inner(): pass
>             x += 1
> @wrap(x.sum())
+ def other(key="SECRET"): => def other(key=…):
      return "SECRET"
""",
    "no syntax.py": """
  def f(key="SECRET"):
      print "SECRET"
>     x = add(a,
              "SECRET")
""",
    "task.cc": """
  static const char *KEY = "SECRET";
  namespace app {
  void other() { use("SECRET"); }
  /* SECRET */
+ void top(const Task *task, // SECRET => void top(const Task *task,
+          const char *key = "SECRET") =>          const char *key = "…")
+ {
    const char *key = "SECRET {";
+   for (int i = 0;
+        i < n; i++)
    {
      if (is(key, "SECRET")) {
  #define KEY \\
    "SECRET"
+       launcher.set(a, /* SECRET */ =>       launcher.set(a,
>                    b);
        use("SECRET");
      }
      if (is(key, "SECRET"))
>       launch();
      DEFINE_KEY("SECRET")
>     launch();
    }
  }
  }
""",
    "task.rg": """
  local key = "SECRET"
+ task main(r : region(int))
  where reads(r) do
    --[[ SECRET
    ]]
+   for i = 0, 4 do -- SECRET =>   for i = 0, 4 do
      var key = "SECRET"
>     step(r,
+          i)
    end
  end
""",
    "task.jl": '''
  """
  SECRET
  """
+ function main(key="SECRET") => function main(key="…")
+     @threads for i in 1:4
          key = "SECRET" # SECRET
+         x = a' +
>             b
          key = "SECRET"
      end
  end
''',
    "task.f90": """
+ subroutine main(x)
    character(*), parameter :: key = 'SECRET'
+   do i = 1, 4 ! SECRET =>   do i = 1, 4
>     call step(x, &
+               i)
      key = 'SECRET'
    end do
  end subroutine
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_statements_with_figures_and_their_headers_are_carried(name):
    rows = [(row[0], *row[2:].partition(" => ")[::2]) for row in PROGRAMS[name].splitlines()[1:]]
    numbers = [at for at, (mark, _, _) in enumerate(rows, 1) if mark == ">"]
    wanted = {at: kept or text for at, (mark, text, kept) in enumerate(rows, 1) if mark != " "}
    assert excerpt(name, [text for _, text, _ in rows], numbers) == wanted


def test_a_statement_whose_end_is_not_found_is_left_at_its_line():
    lines = ["launch(a,", *['"SECRET",'] * 30, "b);"]
    assert excerpt("a.cc", lines, [1, 99]) == {1: "launch(a,"}


def test_no_file_of_a_site_has_a_secret_from_beside_a_statement(cli, tmp_path):
    logs = shutil.copytree(SAMPLES / "legate2606-smooth-slow-1n", tmp_path / "logs")
    lines = (logs / "smooth.py").read_text().splitlines()
    lines[1], lines[4], lines[7] = "# MADEUP", "KEY = 'MADEUP'", "OTHER = 'MADEUP'"
    (logs / "smooth.py").write_text("\n".join([*lines, "# MADEUP"]))
    cli(logs, "--archive", "-o", "out")
    cli(logs, "-o", "out/page.html")
    texts = [readable(path) for path in (tmp_path / "out").rglob("*.*")]
    assert "for step in range(6):" in readable(tmp_path / "out/data/program.js")
    assert not any("MADEUP" in text for text in texts)
