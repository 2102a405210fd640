"""What each command does. Nothing here imports typer, which `cli` needs only to read flags."""
