"""Adds to a built book a notebook for each chapter that runs alone, and a button that opens it.

Colab fetches one file from GitHub and nothing beside it. So each notebook installs the package,
fetches the data and the folds that its page shows, and links to the published pages.
"""

import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell

from whalebench_nb import Run
from whalebench_nb._utils.cache import file_hash
from whalebench_nb.benchmark.fold import RECORD, SCORES
from whalebench_nb.benchmark.notebook import TEMPLATE
from whalebench_nb.datasets.download import TERMS

from notebooks import code_of, read, tagged, take_outputs, without
from repository import FOLDER, Repository
from slides import article_of
from sphinx_pages import EXECUTED, caption_of, figure_selector

RUN_ARCHIVE, SAMPLE_ARCHIVE = f"{FOLDER}/run.zip", f"{FOLDER}/library-sample.zip"
CREDIT = f"""\
{SAMPLE_ARCHIVE.partition("/")[2]} holds a sample of the IWC-SORP/SOOS Annotated Library. The audio
files are unchanged, and the annotation tables keep only the rows of those files.

{TERMS}
The licence: https://creativecommons.org/licenses/by/4.0/
"""
_LARGEST_SAMPLE = 900e6  # bytes, since a site on GitHub Pages may have 1 GB
_BUTTON = re.compile(r'<p class="launch">.*?</p>')
_FORM_TITLES = {
    "narration": "Run this cell to show the text",
    "folded": "Run this cell to draw the figure",
    "check": "Run this cell to prepare the check",
}
_INSTALL = """\
import importlib.util

if not importlib.util.find_spec("whalebench_nb"):
    %pip install --quiet "git+{url}@{commit}"
    importlib.invalidate_caches()"""
_REQUIRE = """\
import importlib.util

if not importlib.util.find_spec("whalebench_nb"):
    raise ImportError("Install whalebench first: run `pip install .` in a copy of its source.")"""
_SAMPLE = """\
import os

from whalebench_nb.chapters import fetch_sample

if sample := fetch_sample({arguments}):
    os.environ["WHALEBENCH_DATA"] = str(sample)"""
_FOLDS = """\
import os

from whalebench_nb.chapters import fetch_run

address = "{url}"
os.environ["WHALEBENCH_RUN"] = str(fetch_run(address, sha256="{sha256}"))"""


@dataclass(frozen=True)
class Shown:
    """What a build showed: its folds, and the library's sample or whether it had other data."""

    run: Run | None = None
    library_hours: float | None = None
    sample: Path | None = None
    own_data: bool = False


def publish(root: Path, site: Path, repository: Repository, shown: Shown | None = None) -> None:
    """Write the notebooks of the book in `root` into `site`, and give its pages their buttons."""
    shutil.rmtree(site / FOLDER, ignore_errors=True)
    (site / FOLDER).mkdir()
    checksums = write_archives(site, repository, shown := shown or Shown())
    for source in sorted(root.glob("book/**/*.ipynb")):
        page = source.relative_to(root).with_suffix("").as_posix()
        if not (built := site / f"{page}.html").exists():
            continue
        text = _BUTTON.sub("", built.read_text(encoding="utf-8"))
        take_outputs(chapter := read(source), root / EXECUTED / f"{page}.ipynb")
        numbers = _figure_numbers(chapter, text)
        notebook = standalone(chapter, page, repository, shown, checksums, numbers)
        (target := site / FOLDER / f"{page}.ipynb").parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, target)
        # The theme has a first heading of its own, for print.
        end = text.index("</h1>", text.index("<article")) + len("</h1>")
        built.write_text(text[:end] + repository.button(page) + text[end:], encoding="utf-8")
    (site / ".nojekyll").touch()  # or GitHub Pages hides _static and _images


def write_archives(site: Path, repository: Repository, shown: Shown) -> dict[str, str]:
    """Put the folds and the library's sample beside the book, and return their checksums."""
    contents: dict[str, dict[str, Path]] = {}
    if shown.run:
        files = (path for name in (RECORD, SCORES) for path in shown.run.path.glob(f"*/*/{name}"))
        contents[RUN_ARCHIVE] = {"/".join(path.parts[-3:]): path for path in files}
    if shown.sample and repository.address(SAMPLE_ARCHIVE):
        audio, parent = shown.sample.rglob("[!.]*"), shown.sample.parent
        members = {path.relative_to(parent).as_posix(): path for path in audio if path.is_file()}
        if sum(path.stat().st_size for path in members.values()) < _LARGEST_SAMPLE:
            (credit := site / FOLDER / "library-sample.txt").write_text(CREDIT, encoding="utf-8")
            contents[SAMPLE_ARCHIVE] = {credit.name: credit} | members
    for name, members in contents.items():
        with zipfile.ZipFile(site / name, "w") as archive:
            for member, path in sorted(members.items()):
                # It has no dates, so that its checksum stays when the book is published again.
                archive.writestr(
                    zipfile.ZipInfo(member), path.read_bytes(), zipfile.ZIP_DEFLATED, 1
                )
    return {name: file_hash(site / name) for name in contents}


def _figure_numbers(notebook: Any, page: str) -> dict[str, str]:
    """Return the number that the built page gives each cell's figure, by the id of the cell."""
    article = article_of(page)
    return {
        cell.id: number.get_text().strip()
        for cell in filter(caption_of, notebook.cells)
        if (number := article.select_one(f"{figure_selector(cell)} .caption-number"))
    }


def standalone(
    notebook: Any,
    page: str,
    repository: Repository,
    shown: Shown | None = None,
    checksums: Mapping[str, str] | None = None,
    figure_numbers: Mapping[str, str] | None = None,
) -> Any:
    """Return a chapter or a fold's page as a notebook that needs no other file.

    `checksums` are those of the archives beside the book, and `figure_numbers` are the numbers of
    the page's figures by the id of their cell.
    """
    if page.startswith("book/folds/"):
        notebook = _fold_to_train(notebook, shown or Shown())
    cells = list(_setup_cells(notebook, repository, shown or Shown(), checksums or {}))
    in_solution = False
    for cell in without(notebook, "book-only"):
        tags = cell.metadata.get("tags", ())
        if "solution" in tags and not in_solution:
            collapsed = {"jp-MarkdownHeadingCollapsed": True}
            cells.append(new_markdown_cell("#### Solution", metadata=collapsed))
        in_solution = "solution" in tags
        if cell.cell_type == "markdown":
            cells.append(new_markdown_cell(_with_published_links(cell.source, page, repository)))
            continue
        cells.append(_code_cell(cell.source, tags, cell.outputs))
        if caption := caption_of(cell):
            number = (figure_numbers or {}).get(cell.id, "Figure.")
            text = _with_published_links(caption, page, repository)
            cells.append(new_markdown_cell(f"**{number}** {text}"))
    for place, cell in enumerate(cells):
        cell.id = cell.metadata.id = f"cell-{place}"
    folded = [cell.id for cell in cells if cell.metadata.get("jp-MarkdownHeadingCollapsed")]
    metadata = {"kernelspec": notebook.metadata.kernelspec, "colab": {"collapsed_sections": folded}}
    return nbformat.v4.new_notebook(cells=cells, metadata=metadata)


def _form(title: str, code: str) -> Any:
    """Return a cell that shows only its title, in Colab and in Jupyter."""
    hidden = {"cellView": "form", "jupyter": {"source_hidden": True}}
    return new_code_cell(f"# @title {title}\n{code}", metadata=hidden)


def _code_cell(code: str, tags: Sequence[str], outputs: list[Any]) -> Any:
    titles = [title for tag, title in _FORM_TITLES.items() if tag in tags]
    cell = _form(titles[0], code) if titles else new_code_cell(code)
    if "parameters" in tags:
        cell.metadata.tags = ["parameters"]
    if "solution" in tags:
        cell.outputs = [output for output in outputs if output.get("name") != "stderr"]
    return cell


def _setup_cells(
    notebook: Any, repository: Repository, shown: Shown, checksums: Mapping[str, str]
) -> Iterator[Any]:
    """Yield the cells that give a notebook the package, and the data and folds of its page."""
    install = _INSTALL.format(url=repository.url, commit=repository.commit)
    yield _form("Install whalebench", install if repository.url else _REQUIRE)
    code = "\n".join(code_of(notebook))
    if "WHALEBENCH_DATA" in code and shown.library_hours:
        arguments = f"{shown.library_hours:.15g}"
        if sha256 := checksums.get(SAMPLE_ARCHIVE):
            arguments += f', "{repository.address(SAMPLE_ARCHIVE)}", sha256="{sha256}"'
        title = "Fetch a sample of the Antarctic library (Miller et al. 2021, CC BY 4.0)"
        yield _form(title, _SAMPLE.format(arguments=arguments))
    if "WHALEBENCH_DATA" in code and shown.own_data:
        yield new_markdown_cell(
            "**The page of this notebook was built on recordings that are not published.** To get "
            "its numbers, set `data` to their folder. Otherwise it uses the simulated site-years."
        )
    if "WHALEBENCH_RUN" in code and RUN_ARCHIVE in checksums:
        if url := repository.address(RUN_ARCHIVE):
            code = _FOLDS.format(url=url, sha256=checksums[RUN_ARCHIVE])
            yield _form("Load the folds that the book shows", code)
        else:
            yield new_markdown_cell(
                f"**To get the numbers of this notebook's page**, unzip `{RUN_ARCHIVE}` of the "
                "built book into a folder `run` beside it. Otherwise it shows stored folds."
            )


def _fold_to_train(page: Any, shown: Shown) -> Any:
    """A fold's page may have been made from stored results, and its notebook trains the fold."""
    notebook, parameters = read(TEMPLATE), tagged(page, "parameters").source
    notebook.cells[0].source = page.cells[0].source + (
        "\n\nThis notebook trains the fold again. Another processor or another version of "
        "TensorFlow rounds differently, so its scores can differ from those on the page."
    )
    data, _, others = parameters.partition("\n")
    if shown.sample and data == f"data = {shown.sample.name!r}":
        # The simulated site-years stand in if the sample cannot be fetched.
        data = 'import os\n\ndata = os.environ.get("WHALEBENCH_DATA")'
        others = re.sub("test_block = (.*)", r'test_block = \1 if data else "sim-" + \1', others)
    elif sample := re.fullmatch(r"data = 'library-([\d.]+)h'", data):
        data = f"import whalebench_nb as wb\n\ndata = wb.library_sample(hours={sample[1]})"
    elif data != "data = None":
        notebook.cells[0].source += " First upload the recordings, and set `data` to their folder."
    tagged(notebook, "parameters").source = f"{data}\n{others}"
    return notebook


def _with_published_links(text: str, page: str, repository: Repository) -> str:
    """Point links at the published pages. Where those have no address, keep only the words."""

    def published(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), link[2]))
        address = repository.address(f"{target}.html")
        return f"[{link[1]}]({address}{link[3] or ''})" if address else f"*{link[1]}*"

    return re.sub(r"\[([^][]*)\]\(([\w./-]+)\.(?:md|ipynb)(#[\w-]+)?\)", published, text)
