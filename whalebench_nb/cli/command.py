"""What all commands share: their options, and how they print a result."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import click
from click import option

from .._utils.console import say
from .._utils.files import plain
from .._version import __version__
from ..errors import InputError, require_choice

BAD_INPUT, SOME_FAILED, INTERRUPTED = 2, 3, 130
_SHARED = {
    "channel": option(
        "--channel", default="1", metavar="N|CODE", help="From 1, or a code such as HDH."
    ),
    "label_column": option("--label-column", metavar="NAME", help="Where the tables have labels."),
    "block_by": option(
        "--block-by", default="folder", metavar="folder|month|year|file", help="What is a block."
    ),
    "reviewed": option(
        "--reviewed", type=Path, metavar="TABLE", help="The spans that an analyst reviewed."
    ),
    "time_format": option(
        "--time-format", metavar="FORMAT", help="The time in file names, such as %y-%j-%H%M."
    ),
    "timezone": option("--timezone", metavar="ZONE", help="That of the recorder, such as UTC-5."),
    "rate": option(
        "--rate", default=250, metavar="HZ", help="Of the analysis: twice its top frequency."
    ),
    "detections_label_column": option(
        "--detections-label-column", metavar="NAME", help="For the detections alone."
    ),
    "detections_timezone": option(
        "--detections-timezone", metavar="ZONE", help="For the detections alone."
    ),
    "profile": option(
        "--profile", default="quick", metavar="quick|standard|paper", help="How long to train."
    ),
    "set": option(
        "--set",
        "overrides",
        multiple=True,
        metavar="NAME=VALUE",
        help="Change a field of the recipe, such as learning_rate=0.0001. Repeatable.",
    ),
    "seed": option("--seed", default=0, metavar="N", help="One seed gives one result."),
    "merge": option(
        "--merge",
        default="20Hz20Plus,ABZ,DDswp",
        metavar="NAMES",
        help="The merged classes, separated by commas, or 'none'.",
    ),
    "workers": option("--workers", type=int, metavar="N", help="Share the work among N processes."),
    "scheduler": option("--scheduler", metavar="ADDRESS", help="Work on a running Dask cluster."),
    "module": option("--module", metavar="M", help="package.module:name, for your own model."),
    "truth": option(
        "--truth", type=Path, required=True, metavar="DATA", help="The same audio, annotated."
    ),
    "threshold": option(
        "--threshold",
        multiple=True,
        metavar="T",
        help="A number; CLASS=NUMBER, repeatable; a sweep's thresholds.json; or 'model'.",
    ),
    "gap": option("--gap", type=float, metavar="S", help="Merge what is at most so far apart."),
    "shortest": option("--shortest", type=float, metavar="S", help="Drop what is then shorter."),
    "iou": option("--iou", default=0.3, metavar="X", help="The overlap that makes a match."),
    "2d": option("--2d", "areas", is_flag=True, help="Overlap in time × frequency."),
}
CLOCK = ("time_format", "timezone")
READING = ("channel", "label_column", "block_by", "reviewed", *CLOCK, "rate")


def shared(*names: str) -> Callable[[Any], Any]:
    """Give a command these of the options that several commands have."""

    def decorate(function: Any) -> Any:
        for name in reversed(names):
            function = _SHARED[name](function)
        return function

    return decorate


class Result(NamedTuple):
    """What a command has found, for `--json` and as text, and the inputs that it could not use."""

    content: Mapping[str, Any]
    text: str
    failures: Sequence[str] = ()


class Command(click.Command):
    """A command whose function returns a `Result`. Nothing else reaches standard output."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        as_json = click.Option(["--json"], is_flag=True, help="Print one JSON object.")
        self.params = [*self.params, as_json]
        self.short_help = (self.help or "").partition("\n")[0]  # whole, where click would cut it

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """List the valid options after a typo, and refuse conflicting values."""
        options = [each for each in self.params if isinstance(each, click.Option)]
        for flag in (each.opts[0] for each in options if not (each.multiple or each.is_flag)):
            values = [value for name, value in pairwise(args) if name == flag]
            values += [arg.removeprefix(f"{flag}=") for arg in args if arg.startswith(f"{flag}=")]
            if len(set(values)) > 1:
                raise InputError(
                    f"{flag} takes one value, and is given {' and '.join(values)}. "
                    "Run the command once for each."
                )
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            require_choice("parameter", error.option_name, [each.opts[0] for each in options])
            raise

    def invoke(self, ctx: click.Context) -> None:
        as_json = ctx.params.pop("json")
        try:
            with _stdout_to_stderr():
                result: Result = super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        print(json.dumps(plain(result.content), indent=2) if as_json else result.text)
        if result.failures:
            say("\n- ".join(["The run went on without:", *result.failures]))
            ctx.exit(SOME_FAILED)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep what a user's model prints, in Python or in compiled code, out of the result."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


class _Group(click.Group):
    command_class = Command
    group_class = type  # so that a group within it is of this class too


@click.group(
    cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, message="whalebench %(version)s")
def app() -> None:
    """The blue and fin whale detection benchmark of Schall et al. (2024)."""


def as_text(table: Any, decimals: int = 3) -> str:
    """Format a DataFrame, with a dash for an undefined number."""
    return str(table.to_string(float_format=f"{{:.{decimals}f}}".format, na_rep="-"))
