"""The commands and their options."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .._version import __version__
from ..errors import InputError, require_choice, warn
from ..streams import STDERR, STDOUT, redirected
from . import output

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
score = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Score predictions.")
app.add_typer(score, name="score")

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Seed = Annotated[int, typer.Option(metavar="N", help="One seed gives one result.")]
Channel = Annotated[int, typer.Option(metavar="N", help="The channel to read, counted from 1.")]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The tables' column that holds the labels.")
]
BlockBy = Annotated[
    str, typer.Option(metavar="folder|month|year|file", help="What is held out as one.")
]
Reviewed = Annotated[
    Path | None,
    typer.Option(metavar="TABLE", help="The spans that were looked through. The rest is not used."),
]
TimeFormat = Annotated[
    str | None, typer.Option(metavar="FORMAT", help="The time in file names, such as %y-%j-%H%M.")
]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="The recorder's clock, such as UTC-5.")
]


class _ListsItsOptions(TyperCommand):
    """Answers a misspelled option with all the valid names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            # Typer takes this exception from Click or from its own copy, by version.
            if type(error).__name__ == "NoSuchOption":
                valid = [name for one in self.params for name in one.opts if name.startswith("--")]
                require_choice("parameter", vars(error)["option_name"], valid)
            raise


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"whalebench {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The blue and fin whale detection benchmark of Schall et al. (2024)."""


@app.command(cls=_ListsItsOptions)
def simulate(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    hours: Annotated[float, typer.Option(metavar="H", help="Hours of audio in all.")] = 22,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Write the 11 simulated site-years as audio and Raven tables."""
    from .. import simulation

    inspect(simulation.simulate(out, hours=hours, seed=seed), as_json=as_json)


@app.command(cls=_ListsItsOptions)
def download(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to put it in.")],
    url: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A mirror of it.")] = None,
    md5: Annotated[
        str | None, typer.Option(metavar="SUM", help="The checksum of another edition at --url.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fetch, verify and unpack the Antarctic library: 5.6 GB, and 14 GB of room."""
    from ..recordings import download as library

    if md5 and not url:
        raise InputError("--md5 goes with --url.")
    library.download(out, url=url or library.URL, md5=md5 or library.MD5)
    if as_json:
        output.print_json({"path": out, "terms": library.TERMS})
    else:
        print(f"The library is in {out}. `whalebench inspect` checks it.\n\n{library.TERMS}")


@app.command(cls=_ListsItsOptions)
def inspect(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A data folder, or one file.")],
    channel: Channel = 1,
    label_column: LabelColumn = None,
    block_by: BlockBy = "folder",
    reviewed: Reviewed = None,
    time_format: TimeFormat = None,
    timezone: Timezone = None,
    as_json: AsJson = False,
) -> None:
    """Say what is in a data folder, an audio file or a table."""
    from ..recordings import Reading, read_dataset
    from ..recordings.inspection import describe_dataset, describe_file

    reading = Reading(channel, label_column, block_by, reviewed, time_format, timezone)
    if path.is_dir():
        found = describe_dataset(read_dataset(path, reading))
    else:
        found = describe_file(path, reading)
    (output.print_json if as_json else output.print_inspection)(found)


@app.command(
    "batch", cls=_ListsItsOptions, help="Run the folds through papermill, a notebook each."
)
@app.command("benchmark", cls=_ListsItsOptions)
def benchmark(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run folder. A run resumes in it.")],
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="A folder of blocks; else the simulated site-years."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M",
            help="cnn (the default), animal-spot, koogu or package.module:name. Repeatable.",
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="BLOCK", help="Hold out only this block. Repeatable."),
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="quick|paper", help="How long to train.")
    ] = "quick",
    seed: Seed = 0,
    merge: Annotated[
        str, typer.Option(metavar="NAMES", help="Call types to join, with commas, or 'none'.")
    ] = "20Hz20Plus,ABZ,DDswp",
    detections: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]PATH",
            help="Score another tool's table of detections, or a folder of them. Repeatable.",
        ),
    ] = None,
    channel: Channel = 1,
    label_column: LabelColumn = None,
    block_by: BlockBy = "folder",
    reviewed: Reviewed = None,
    time_format: TimeFormat = None,
    timezone: Timezone = None,
    as_json: AsJson = False,
) -> None:
    """Hold out each block in turn, train on the rest, and print Table 5."""
    from ..benchmark.batch import run_batch
    from ..benchmark.detections import Detections, from_option
    from ..benchmark.plan import make_plan, open_data
    from ..benchmark.running import run_benchmark
    from ..recordings.inspection import list_notes

    models: list[str | Detections] = list(dict.fromkeys(model or ([] if detections else ["cnn"])))
    models += map(from_option, dict.fromkeys(detections or []))
    run_folds = run_batch if context.info_name == "batch" else run_benchmark
    with redirected(STDOUT, to=STDERR), redirect_stdout(sys.stderr):  # a user's model may print
        dataset = open_data(
            data,
            channel=channel,
            label_column=label_column,
            block_by=block_by,
            reviewed=reviewed,
            time_format=time_format,
            timezone=timezone,
        )
        plan = make_plan(dataset, profile=profile, seed=seed, merge=merge)
        run = run_folds(plan, models, test, out)
    for note in list_notes(dataset):
        output.say(f"note: {note}")
    failures = [problem.message for problem in plan.dataset.problems if problem.failed]
    output.print_run(run, failures, as_json=as_json)
    if failures:
        output.say("\n- ".join(["The run went on without:", *failures]))
        raise typer.Exit(output.SOME_FAILED)


@score.command("windows", cls=_ListsItsOptions)
def score_windows(
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", help="A 0/1 column a class, and Noise.")
    ],
    predicted: Annotated[Path, typer.Argument(metavar="PREDICTED", help="The same, row for row.")],
    as_json: AsJson = False,
) -> None:
    """TCR, NMR, CMR and F for two tables with a row a window."""
    from ..labels import NOISE
    from ..metrics import window_scores
    from ..recordings.tables.windows import read_window_table

    true = read_window_table(truth)
    said = read_window_table(predicted, classes=list(true))
    try:
        scores = window_scores(true, said)
    except InputError as error:
        raise InputError(f"{truth} and {predicted}: {error}") from None
    if not scores.windows[NOISE] or not scores.windows.drop(NOISE).any():
        warn(f"{truth}: F is undefined, as it takes both call windows and Noise windows.")
    output.print_window_scores(scores, as_json=as_json)
