from pathlib import Path

import nbformat
import pytest

from whalebench_nb.benchmark.notebook import TEMPLATE, tagged, without

import colab

ROOT = Path(__file__).resolve().parent.parent
CHAPTERS = sorted(ROOT.glob("book/*.ipynb"))
GITHUB = colab.Repository("https://github.com/Some/Whales.git", "abc123", "Some/Whales")


@pytest.mark.parametrize(
    "origin",
    [
        "https://github.com/Some/Whales",
        "git@github.com:Some/Whales.git",
        "ssh://git@github.com:22/Some/Whales.git/",
        "https://user:token@github.com/Some/Whales.git",
    ],
)
def test_any_address_of_github_becomes_the_public_one(origin):
    assert colab.repository_at(origin, "abc123", ROOT) == GITHUB


def test_without_github_the_button_downloads_the_notebook():
    local = colab.repository_at("../other", "abc123", Path("/my book"))
    assert (local.url, local.github) == ("file:///my%20book", None)
    assert 'href="../../colab/book/folds/a.ipynb" download' in local.button("book/folds/a")
    assert local.link("book/results", seen_from="book/lab") == "../../book/results.html"


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_installs_its_commit_and_folds_every_solution(path):
    source = nbformat.read(path, 4)
    notebook = colab.standalone(source, f"book/{path.stem}", GITHUB)
    nbformat.validate(notebook)
    assert '"git+https://github.com/Some/Whales.git@abc123"' in notebook.cells[0].source
    text = "\n".join(cell.source for cell in notebook.cells)
    assert not any(left in text for left in ("<details>", "```{", ".md)", ".md#", ".ipynb)"))
    solutions = sum(cell.source.count("<details>") for cell in source.cells)
    assert len(notebook.metadata.colab.collapsed_sections) == solutions
    assert solutions in ([0] if path.stem == "intro" else [2, 3])
    code = sum(cell.source.count("```python") + (cell.cell_type == "code") for cell in source.cells)
    assert sum(cell.cell_type == "code" for cell in notebook.cells) == 1 + code


def test_links_lead_to_the_published_pages():
    notebook = nbformat.read(TEMPLATE, 4)
    notebook.cells[0].source = "[a](../calls.ipynb) [b](data.md#audio) [c](https://x.org/a.md)"
    assert colab.standalone(notebook, "book/reference/x", GITHUB).cells[1].source == (
        "[a](https://some.github.io/Whales/book/calls.html) "
        "[b](https://some.github.io/Whales/book/reference/data.html#audio) [c](https://x.org/a.md)"
    )


def test_a_fold_page_from_stored_results_trains_in_colab(tmp_path):
    page = nbformat.read(TEMPLATE, 4)
    tagged(page, "run-fold").source = "fold = wb.load_run(out)[0]"
    tagged(page, "parameters").source = "data = 'moorings'\ntest_block = 'east'"
    page.cells = without(page, "needs-audio")
    for folder in ("book/folds", "site/book/folds"):
        (tmp_path / folder).mkdir(parents=True)
    nbformat.write(page, tmp_path / "book/folds/east.ipynb")
    built = tmp_path / "site/book/folds/east.html"
    built.write_text("<h1>print</h1><article><h1>east</h1></article>")
    for _ in range(2):
        colab.publish(tmp_path, tmp_path / "site", GITHUB)
    assert built.read_text() == (
        '<h1>print</h1><article><h1>east</h1><p class="launch"><a href="https://colab.research.'
        'google.com/github/Some/Whales/blob/gh-pages/colab/book/folds/east.ipynb">Open in Colab'
        "</a></p></article>"
    )
    text = (tmp_path / "site/colab/book/folds/east.ipynb").read_text()
    assert all(part in text for part in ("wb.run_fold(", "'moorings'", "plots.mistakes", "upload"))
    assert (tmp_path / "site/.nojekyll").exists()
