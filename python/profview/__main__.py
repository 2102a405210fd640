"""`python -m profview` is the `profview` command."""

from profview.cli import main

main()
