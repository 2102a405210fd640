"""Prints, as JSON, how the command reads each command line given on standard input.

Every line goes through `profview.cli.main` as far as typer's call of the command, and no further.
It is a program of its own because `main` takes over the process's streams.
"""

import json
import sys

from typer.core import TyperCommand

from profview.cli import main
from profview.cli.shared_flags import Report

readings = []


def describe(command, context):
    parameters = command.get_params(context)
    options = [option for option in parameters if option.param_type_name == "option"]
    given = {
        max(option.opts, key=len): context.params[option.name]
        for option in options
        if option.name in context.params
        and context.get_parameter_source(option.name).name == "COMMANDLINE"
    }
    readings.append(
        {
            "command": " ".join(["profview", *context.command_path.split("profview")[-1].split()]),
            "given": given,
            "arguments": [
                {"many": argument.nargs == -1, "required": argument.required}
                for argument in parameters
                if argument not in options
            ],
            "options": [
                {
                    "names": option.opts,
                    "takes_value": not option.is_flag,
                    "repeats": option.multiple,
                    "required": option.required,
                    "default": None if option.is_flag else option.default,
                }
                for option in options
            ],
        }
    )


if __name__ == "__main__":
    TyperCommand.invoke = Report.invoke = describe
    for count, line in enumerate(json.load(sys.stdin)):
        sys.argv = ["profview", *line.split()]
        try:
            main()
        except SystemExit:
            readings += [None] * (count + 1 - len(readings))
    print(json.dumps(readings, default=str), flush=True)
