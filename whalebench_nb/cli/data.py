"""The commands that get data and describe it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from click import argument, option

from .._utils.console import say
from ..errors import InputError
from .command import READING, Result, app, as_text, shared


@app.command()
@argument("out", type=Path)
@option("--hours", type=float, metavar="H", help="In all: 22, or 1,880 for full-size.")
@option(
    "--preset",
    default="site-years",
    metavar="NAME",
    help="site-years (equal hours for each), full-size (the hours and calls of the real library) "
    "or starter (the training audio of the starter model).",
)
@shared("seed")
def simulate(out: Path, **options: Any) -> Result:
    """Write the 11 simulated site-years into a new or empty folder."""
    from ..simulation import writing

    return _inspection(writing.simulate(out, **options))


@app.command()
@argument("out", type=Path)
@option("--hours", type=float, metavar="H", help="Only a sample of H hours, at 3 MB an hour.")
@option("--url", metavar="ADDRESS", help="A mirror. Overrides WHALEBENCH_LIBRARY_URL.")
@option("--md5", metavar="SUM", help="The checksum of another edition at --url.")
def download(out: Path, hours: float | None, url: str | None, md5: str | None) -> Result:
    """Fetch the Antarctic library, or a sample of it.

    The library has 5.6 GB, and needs 8.4 GB of disk space.
    """
    from ..datasets import download as library

    if md5 and not url and library.library_url() == library.URL:
        raise InputError("--md5 goes with --url or WHALEBENCH_LIBRARY_URL.")
    if hours is None:
        library.download(out, url=url, md5=md5 or library.MD5)
    else:
        if md5:
            say("note: --md5 is not used for a sample. Each file is checked by its own CRC.")
        library.download_sample(out, hours, url=url)
    what = "The library" if hours is None else "The sample of the library"
    text = f"{what} is in {out}. `whalebench inspect` checks it.\n\n{library.TERMS}"
    return Result({"path": out, "terms": library.TERMS}, text)


@app.command()
@argument("path", type=Path)
@shared(*READING)
def inspect(path: Path, **reading: Any) -> Result:
    """Describe a data folder, an audio file or a table."""
    return _inspection(path, **reading)


def _inspection(path: Path, **reading: Any) -> Result:
    from ..audio.reading import ReadingOptions
    from ..datasets.inspection import describe

    found = describe(path, ReadingOptions(**reading))
    return Result(found, "\n".join(_lines(found)))


def _lines(found: Mapping[str, Any]) -> Iterator[str]:
    for name, value in found.items():
        if name == "blocks" and value:
            yield as_text(_blocks_table(value), decimals=2)
        elif name == "expected":
            yield (
                "\nFound / expected in the library's 2026 BioDCASE edition; * marks a difference.\n"
                "Other editions differ by a few calls, and at Elephant Island 2013 by over a "
                f"thousand.\n{as_text(_found_and_expected(found['blocks'], value))}"
            )
        elif name == "calls":
            counts = ", ".join(f"{label or '(blank)'} {count}" for label, count in value.items())
            yield f"calls: {counts or 'none'}"
        elif name == "stretches":
            yield from (f"from {at} s: {start}" for at, start in value.items())
        elif name in ("notes", "problems") and value:
            yield "\n- ".join([f"\n{name.capitalize()}:", *value])
        elif name not in ("blocks", "unannotated", "notes", "problems"):
            yield f"{name}: {'unknown' if value is None else value}"


def _blocks_table(blocks: Mapping[str, Any]) -> Any:
    import pandas as pd

    sizes = pd.DataFrame.from_dict(dict(blocks), orient="index")[["files", "hours"]]
    calls = pd.DataFrame([block["calls"] for block in blocks.values()], index=sizes.index)
    calls = calls.fillna(0).astype(int).sort_index(axis=1).rename(columns={"": "(blank)"})
    table = pd.concat([sizes, calls], axis=1)
    return pd.concat([table, table.sum().to_frame("total").T.astype(table.dtypes)])


def _found_and_expected(blocks: Mapping[str, Any], expected: Mapping[str, Any]) -> Any:
    import pandas as pd

    def counts(block: Mapping[str, Any]) -> dict[str, int]:
        return {"files": block["files"], "hours": round(block["hours"]), **block["calls"]}

    rows = {}
    for name, expected_block in expected.items():
        found = counts(blocks[name]) if name in blocks else {}
        rows[name] = {
            what: f"{found.get(what, 0)}/{count}{' ' if found.get(what, 0) == count else '*'}"
            for what, count in counts(expected_block).items()
        }
    return pd.DataFrame.from_dict(rows, orient="index")


@app.command()
@option("--clear", is_flag=True, help="Empty the cache.")
def cache(clear: bool) -> Result:
    """Show the cache of decoded audio and features."""
    from .._utils.cache import arrays_folder, cached_bytes, clear_cache, limit_bytes

    if clear:
        clear_cache()
    folder, size, limit = arrays_folder(), cached_bytes(), limit_bytes()
    text = f"{folder}: {size / 1e9:.2f} GB, of at most {limit / 1e9:g}."
    return Result({"path": folder, "bytes": size, "limit_bytes": round(limit)}, text)
