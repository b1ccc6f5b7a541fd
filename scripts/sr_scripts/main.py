"""The entry point of `sr-region`. It imports only the subcommand that was requested."""

from __future__ import annotations

__lazy_modules__ = ["inspect", "json", "shlex", "sr_scripts.commands.base", "sr_scripts.flags", "sr_zoo.devices"]

import argparse
import importlib
import inspect
import json
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from sr_scripts.commands.base import BaseCommand
from sr_scripts.flags import declare_flags
from sr_zoo.devices import configure_allocator

COMMANDS = {
    "demo": "train an agent on bundled photographs, and test it on others",
    "train-zoo": "train or fine-tune a super-resolution network",
    "train-agent": "train an agent",
    "evaluate": "compare policies on the same episodes",
    "sweep": "plot PSNR against the number of regions",
    "experiment": "train and test agents under conditions and seeds, or on a frozen suite",
    "report": "make the tables, plots and figures for a paper",
    "upscale": "upscale a file or a directory",
    "models": "list the zoo, or score models on images",
    "bench": "time the package against its baselines",
    "cache": "show or clear the cache",
}
"""Each subcommand is the class `Command` in the module of its name under `sr_scripts.commands`."""

RESUMABLE_COMMANDS = ("train-zoo", "train-agent", "upscale", "experiment")
USER_ERRORS = (ValueError, OSError, ImportError, MemoryError, FloatingPointError)
"""Errors that are printed as one line. Any other is a bug, and keeps its traceback."""


class _Parser(argparse.ArgumentParser):
    """Raises usage errors, so that `main` prints them like any other."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see --help)")


def parse_command(arguments: Sequence[str]) -> BaseCommand:
    """Return the subcommand that `arguments` describe, without running it.

    Raises:
        ValueError: If the arguments are invalid.
        SystemExit: After printing the help, if it was requested.
    """
    parser = _Parser(
        prog="sr-region",
        description="Region-wise super-resolution by reinforcement learning.",
        epilog="Each command has its own --help. Example: sr-region demo --output demo",
        allow_abbrev=False,
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=summary,
            usage=f"sr-region {name} [arguments]",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name in arguments[:1]:
            command_class = importlib.import_module(f"sr_scripts.commands.{name.replace('-', '_')}").Command
            subparser.description = inspect.getdoc(command_class)
            subparser.set_defaults(build_command=declare_flags(subparser, command_class))
    namespace = parser.parse_args(arguments or ["--help"])
    command: BaseCommand = namespace.build_command(vars(namespace))
    return command


def main(argv: Sequence[str] | None = None) -> int:
    """Run `sr-region` with `argv` (default: the process's arguments), and return the exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    program = " ".join(["sr-region", *(name for name in arguments[:1] if name in COMMANDS)])
    if "" not in sys.path:
        sys.path.append("")  # `package.module:name` may name a file in the working directory.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            command = parse_command(arguments)
            configure_allocator()
            result = command.run(shlex.join(["sr-region", *arguments]))
    except KeyboardInterrupt:
        advice = " Repeat the command to resume." if program.endswith(RESUMABLE_COMMANDS) else ""
        print(f"{program}: interrupted.{advice}", file=sys.stderr)
        return 130
    except Exception as error:
        if not isinstance(error, USER_ERRORS) and not _is_out_of_memory(error):
            raise
        print(f"{program}: {_format_error(error)}", file=sys.stderr)
        return 1
    print(json.dumps(result.data, default=str) if command.json else result.text)
    return int(result.failed)


def _is_out_of_memory(error: Exception) -> bool:
    """torch reports a failed allocation as a `RuntimeError`, on the CPU and on a GPU."""
    is_torch_failure = "out of memory" in str(error) or "can't allocate memory" in str(error)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and is_torch_failure)


def _format_error(error: Exception) -> str:
    """Return the cause on one line, with the path if the error has one."""
    message = str(error)
    if isinstance(error, OSError) and error.strerror:
        message = error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    elif _is_out_of_memory(error) and "out of memory" not in message:
        message = f"out of memory: {message}".removesuffix(": ")
    return " ".join(message.splitlines()) or type(error).__name__
