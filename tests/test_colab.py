import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_output

import whalebench_nb as wb
from whalebench_nb.benchmark.notebook import TEMPLATE
from whalebench_nb.chapters.runs import stored_run

import colab
from notebooks import code_cells, tagged, without
from repository import Repository, find_repository, repository_at
from sphinx_pages import caption_of

ROOT = Path(__file__).resolve().parent.parent
CHAPTERS = sorted(ROOT.glob("book/*.ipynb"))
GITHUB = Repository("https://github.com/Some/Whales.git", "abc123", "Some/Whales")


def notebook_of(chapter, *arguments, repository=GITHUB):
    source = nbformat.read(ROOT / f"book/{chapter}.ipynb", 4)
    return colab.standalone(source, f"book/{chapter}", repository, *arguments)


def cells_with(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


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
    assert repository_at(origin, "abc123") == GITHUB


def test_without_a_host_the_notebook_is_a_download_and_names_no_local_folder():
    local = repository_at("../other", "abc123")
    assert (local.url, local.github) == (None, None)
    assert 'href="../../colab/book/folds/a.ipynb" download' in local.button("book/folds/a")
    first_cell, title, *_ = (cell.source for cell in notebook_of("results", repository=local).cells)
    assert "%pip" not in first_cell and "Install whalebench first" in first_cell
    assert "*The metrics*" in title and "](" not in title


def test_a_folder_is_installed_from_only_if_it_is_asked_for(tmp_path, monkeypatch):
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "first"], check=True)
    monkeypatch.delenv("WHALEBENCH_REPOSITORY", raising=False)
    assert find_repository(tmp_path).url is None
    monkeypatch.setenv("WHALEBENCH_REPOSITORY", str(tmp_path))
    assert find_repository(tmp_path).url == tmp_path.as_uri()


@pytest.mark.parametrize("alias", ["git@github-work", "github-work", "git@github.com-work"])
def test_an_ssh_alias_is_no_host(alias):
    with pytest.warns(wb.InputWarning, match="SSH alias.*REPOSITORY="):
        assert repository_at(f"{alias}:Some/Whales.git", "abc123").url is None


def test_the_build_can_be_told_its_repository_and_its_address(tmp_path):
    told = find_repository(tmp_path, "https://github.com/Some/Whales", "https://a.test/whales/")
    assert (told.url, told.github) == (GITHUB.url, GITHUB.github)
    assert told.address("book/lab.html") == "https://a.test/whales/book/lab.html"
    with pytest.raises(wb.InputError, match="Some/Whales: neither a folder nor"):
        find_repository(tmp_path, "Some/Whales")


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_installs_its_commit_and_folds_every_solution(path):
    source, notebook = nbformat.read(path, 4), notebook_of(path.stem)
    nbformat.validate(notebook)
    assert '"git+https://github.com/Some/Whales.git@abc123"' in notebook.cells[0].source
    text = "\n".join(cell.source for cell in notebook.cells)
    assert not any(left in text for left in ("<details>", "```{", ".md)", ".md#", ".ipynb)"))
    exercises = len(cells_with(source, "exercise"))
    assert len(notebook.metadata.colab.collapsed_sections) == exercises
    code = sum(cell.cell_type == "code" for cell in without(source, "book-only"))
    assert sum(cell.cell_type == "code" for cell in notebook.cells) == 1 + code


def test_solutions_keep_their_output_and_figures_their_number():
    source = nbformat.read(ROOT / "book/timelines.ipynb", 4)
    for cell in code_cells(source):
        cell.outputs = [new_output("display_data", {"text/plain": "an output"})]
    numbers = {cell.id: f"Figure 11.{cell.id}." for cell in filter(caption_of, source.cells)}
    cells = colab.standalone(source, "book/timelines", GITHUB, figure_numbers=numbers).cells
    solutions = [cell.source for cell in cells_with(source, "solution") if cell.cell_type == "code"]
    assert [cell.source for cell in cells if cell.get("outputs")] == solutions
    captions = [cell.source.split("**")[1] for cell in cells if cell.source.startswith("**Figure")]
    assert captions == list(numbers.values()) != []


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A repository whose book is served on loopback from `tmp_path / "site"`."""
    (tmp_path / "site/colab").mkdir(parents=True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("WHALEBENCH_CACHE", str(tmp_path / "cache"))
    for name in ("WHALEBENCH_RUN", "WHALEBENCH_DATA"):
        monkeypatch.setenv(name, "")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield Repository(None, "", None, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def environment_after(cell):
    exec(cell.source, names := {})
    return names["os"].environ


def test_a_notebook_fetches_the_folds_of_its_page(published, tmp_path):
    shown = colab.Shown(stored_run())
    checksums = colab.write_archives(tmp_path / "site", published, shown)
    cell = notebook_of("results", shown, checksums, repository=published).cells[1]
    fetched = wb.load_run(environment_after(cell)["WHALEBENCH_RUN"])
    assert fetched.path.is_relative_to(tmp_path) and fetched.results.equals(shown.run.results)
    assert len(cell.source) < 500

    stale = notebook_of("results", shown, {colab.RUN_ARCHIVE: "0" * 64}, repository=published)
    with pytest.raises(wb.InputError, match="published again"):
        environment_after(stale.cells[1])
    unpublished = notebook_of("results", shown, checksums, repository=Repository(None, "", None))
    assert "unzip `colab/run.zip`" in unpublished.cells[1].source


def test_a_class_gets_the_sample_from_beside_the_book_or_else_the_simulation(
    published, data, tmp_path
):
    shown = colab.Shown(library_hours=0.5, sample=data.rename(tmp_path / "library-0.5h"))
    checksums = colab.write_archives(tmp_path / "site", published, shown)
    assert "fetch_sample" not in nbformat.writes(notebook_of("results", shown, checksums))
    cell = notebook_of("cnn", shown, checksums, repository=published).cells[1]

    (archive := tmp_path / "site" / colab.SAMPLE_ARCHIVE).rename(tmp_path / "away")
    with pytest.warns(wb.InputWarning, match="cannot be fetched.*simulated site-years are used"):
        assert not environment_after(cell)["WHALEBENCH_DATA"]
    shutil.move(tmp_path / "away", archive)
    fetched = wb.open_data(environment_after(cell)["WHALEBENCH_DATA"])
    assert (fetched.name, fetched.fingerprint) == (
        "library-0.5h",
        wb.open_data(shown.sample).fingerprint,
    )
    for folder in (archive.parent, fetched.path.parent):
        credit = (folder / "library-sample.txt").read_text()
        assert "Miller, B. S. et al. (2021)" in credit and "CC BY 4.0" in credit


def test_links_lead_to_the_published_pages():
    notebook = nbformat.read(TEMPLATE, 4)
    notebook.cells[0].source = "[a](../calls.ipynb) [b](data.md#classes) [c](https://x.org/a.md)"
    assert colab.standalone(notebook, "book/reference/x", GITHUB).cells[1].source == (
        "[a](https://some.github.io/Whales/book/calls.html) "
        "[b](https://some.github.io/Whales/book/reference/data.html#classes) [c](https://x.org/a.md)"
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
