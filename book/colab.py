"""Adds to a built book a notebook for each chapter that runs alone, and a button that opens it.

Colab fetches one file from GitHub and nothing beside it. So each notebook installs the package
itself, links to the published pages, and folds its solutions in Colab's own way.
"""

import html
import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell

from whalebench_nb.benchmark.notebook import TEMPLATE, tagged, without

BRANCH, FOLDER = "gh-pages", "colab"
_BUTTON = re.compile(r'<p class="launch">.*?</p>')
_EXERCISE = re.compile(
    r"\*\*(\d+)\.\*\* (.*?)\s*<details>\s*<summary>Solution</summary>(.*?)</details>", re.DOTALL
)
_INSTALL = """\
# @title Install whalebench
import importlib.util

if not importlib.util.find_spec("whalebench_nb"):
    %pip install --quiet "git+{url}@{commit}"
    importlib.invalidate_caches()"""


@dataclass(frozen=True)
class Repository:
    """Where pip gets the package, and the `owner/name` that the book has on GitHub, if any."""

    url: str
    commit: str
    github: str | None

    def button(self, page: str) -> str:
        """Return the button of a page, such as `book/calls`."""
        notebook = f"{FOLDER}/{page}.ipynb"
        if self.github:
            link = f"https://colab.research.google.com/github/{self.github}/blob/{BRANCH}/"
            attributes, text = f'href="{html.escape(link + notebook)}"', "Open in Colab"
        else:
            link = posixpath.relpath(notebook, posixpath.dirname(page))
            attributes, text = f'href="{link}" download', "Download as a notebook that runs alone"
        return f'<p class="launch"><a {attributes}>{text}</a></p>'

    def link(self, page: str, *, seen_from: str) -> str:
        """Return the address of a published page, for the notebook of another."""
        if self.github:
            owner, name = self.github.lower().split("/")[0], self.github.split("/")[1]
            folder = "" if name.lower() == f"{owner}.github.io" else f"{name}/"
            return f"https://{owner}.github.io/{folder}{page}.html"
        return posixpath.relpath(f"{page}.html", posixpath.dirname(f"{FOLDER}/{seen_from}"))


def find_repository(root: Path) -> Repository | None:
    """Return the checkout's origin and commit, or the checkout itself if it has no remote host."""

    def git(*args: str) -> str:
        command = ["git", "-C", str(root), *args]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()

    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    origin = os.environ.get("WHALEBENCH_REPOSITORY") or git("remote", "get-url", "origin")
    commit = git("rev-parse", "--verify", "HEAD")
    return repository_at(origin, commit, root) if commit else None


def repository_at(origin: str, commit: str, root: Path) -> Repository:
    """Turn git's address of a remote into one that a stranger can use: no key, user or token."""
    address = urlsplit(re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", origin))
    if not address.hostname:
        return Repository(f"file://{quote(root.as_posix())}", commit, None)
    path = address.path.strip("/").removesuffix(".git")
    port = f":{address.port}" if address.port and address.scheme.startswith("http") else ""
    github = path if address.hostname == "github.com" else None
    scheme = "http" if address.scheme == "http" and not github else "https"
    return Repository(f"{scheme}://{address.hostname}{port}/{path}.git", commit, github)


def publish(root: Path, site: Path, repository: Repository) -> None:
    """Write the notebooks of the book in `root` into `site`, and give its pages their buttons."""
    shutil.rmtree(site / FOLDER, ignore_errors=True)
    for source in sorted(root.glob("book/**/*.ipynb")):
        page = source.relative_to(root).with_suffix("").as_posix()
        if (built := site / f"{page}.html").exists():
            target = site / FOLDER / f"{page}.ipynb"
            target.parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(standalone(nbformat.read(source, 4), page, repository), target)
            text = _BUTTON.sub("", built.read_text(encoding="utf-8"))
            # The theme has a first heading of its own, for print.
            end = text.index("</h1>", text.index("<article")) + len("</h1>")
            built.write_text(text[:end] + repository.button(page) + text[end:], encoding="utf-8")
    (site / ".nojekyll").touch()  # or GitHub Pages hides _static and _images


def standalone(notebook: Any, page: str, repository: Repository) -> Any:
    """Return a chapter or a fold's page as a notebook that needs no other file."""
    if page.startswith("book/folds/"):
        notebook = _fold_to_train(notebook)
    install = new_code_cell(_INSTALL.format(url=repository.url, commit=repository.commit))
    install.metadata.cellView = "form"
    cells = [install]
    for cell in without(notebook, "book-only"):
        if cell.cell_type == "markdown":
            cells.extend(_unfolded(_with_published_links(cell.source, page, repository)))
        else:
            tags = [tag for tag in cell.metadata.get("tags", ()) if tag == "parameters"]
            cells.append(new_code_cell(cell.source, metadata={"tags": tags} if tags else {}))
    for number, cell in enumerate(cells):
        cell.id = cell.metadata.id = f"cell-{number}"
    folded = [cell.id for cell in cells if cell.metadata.get("jp-MarkdownHeadingCollapsed")]
    metadata = {"kernelspec": notebook.metadata.kernelspec, "colab": {"collapsed_sections": folded}}
    return nbformat.v4.new_notebook(cells=cells, metadata=metadata)


def _fold_to_train(page: Any) -> Any:
    """A fold's page may have been made from stored results, which Colab does not have."""
    notebook = nbformat.read(TEMPLATE, 4)
    notebook.cells[0].source = page.cells[0].source
    tagged(notebook, "parameters").source = parameters = tagged(page, "parameters").source
    if not parameters.startswith("data = None"):
        notebook.cells[
            0
        ].source += "\n\nFirst upload the recordings, and set `data` to their folder."
    return notebook


def _with_published_links(text: str, page: str, repository: Repository) -> str:
    def published(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), link[1]))
        return f"]({repository.link(target, seen_from=page)}{link[2] or ''})"

    return re.sub(r"\]\(([\w./-]+)\.(?:md|ipynb)(#[\w-]+)?\)", published, text)


def _unfolded(text: str) -> Iterator[Any]:
    """Turn each solution into a collapsed section, whose code can then be run."""
    before, *exercises = _EXERCISE.split(text)
    yield new_markdown_cell(before.strip())
    for first in range(0, len(exercises), 4):
        number, question, solution, after = exercises[first : first + 4]
        yield new_markdown_cell(f"### Exercise {number}\n\n{question}")
        yield new_markdown_cell("#### Solution", metadata={"jp-MarkdownHeadingCollapsed": True})
        for place, part in enumerate(re.split(r"```python\n(.*?)```", solution, flags=re.DOTALL)):
            if part.strip():
                yield new_code_cell(part.strip()) if place % 2 else new_markdown_cell(part.strip())
        if after.strip():
            yield new_markdown_cell(after.strip())
