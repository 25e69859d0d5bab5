"""Opens every page of the built book in Chromium, at a phone's width and with no network."""

import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urldefrag

import pytest
from playwright.sync_api import sync_playwright

import whalebench_nb as wb

SITE = Path(__file__).resolve().parents[2] / "_build" / "html"
PAGES = sorted(path.relative_to(SITE).as_posix() for path in SITE.glob("book/**/*.html"))
LOG_NOISE = re.compile(
    r"Traceback|\w+Warning:|\w+Error:|oneDNN|cuda|absl|external/local|[IWE]0000 |tensorflow/core"
)
RAW_FORMULA = re.compile(r"\\(frac|sum|text|begin|left|\(|\[)|\$\$")
AUDIO_LENGTHS = """() => Promise.all([...document.querySelectorAll("audio")].map(async one => {
    const bytes = await (await fetch(one.currentSrc || one.firstElementChild.src)).arrayBuffer();
    return (await new OfflineAudioContext(1, 1, 44100).decodeAudioData(bytes)).duration;
}))"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser(tool):
    program = tool("CHROMIUM", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tab(browser, address):
    """A page that notes in `faults` whatever fails, and refuses whatever would leave the site."""
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.faults = faults = []

    def refuse(route):
        faults.append(f"needs the network: {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(address), refuse)
    page.on("response", lambda one: one.status >= 400 and faults.append(f"missing: {one.url}"))
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    yield page
    page.close()


def is_there(link, address, site):
    url, fragment = urldefrag(link)
    path = site / unquote(url.removeprefix(address))
    if not fragment or not path.is_file():
        return path.is_file()
    return f'id="{unquote(fragment)}"' in path.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_clean_and_fits_a_phone(name, tab, address, site):
    tab.goto(address + name)
    links = tab.eval_on_selector_all("a[href]", "all => all.map(one => one.href)")
    inner = [link for link in links if link.startswith(address)]
    assert inner and [link for link in inner if not is_there(link, address, site)] == []
    images = "all => all.map(one => [one.alt, one.naturalWidth])"
    for alt, width in tab.eval_on_selector_all("article img", images):
        assert width and len(alt.split()) > 3, alt
    assert all(seconds > 0.5 for seconds in tab.evaluate(AUDIO_LENGTHS))
    assert not LOG_NOISE.findall("\n".join(tab.locator(".cell_output").all_inner_texts()))
    assert not RAW_FORMULA.findall(tab.inner_text("article"))
    assert tab.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0
    assert tab.faults == []


def test_the_report_of_detect_stands_alone(tab, root, tmp_path):
    audio = root.parent / "shared/data/field"
    if not audio.is_dir():
        audio = wb.simulate(tmp_path / "audio", hours=0.5, preset="starter")
    command = [sys.executable, "-m", "whalebench_nb", "detect", audio, "--out", tmp_path / "found"]
    subprocess.run(command, check=True)
    tab.set_content((tmp_path / "found/report.html").read_text(encoding="utf-8"))
    images = tab.eval_on_selector_all("img", "all => all.map(one => [one.alt, one.naturalWidth])")
    assert images and all(width and len(alt.split()) > 3 for alt, width in images)
    assert min(tab.evaluate(AUDIO_LENGTHS)) > 0.2
    assert "starter model" in tab.inner_text(".notice >> nth=0")
    assert tab.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0
    assert tab.faults == []


def test_every_call_can_be_heard(tab, address):
    tab.goto(f"{address}book/calls.html")
    assert len(tab.evaluate(AUDIO_LENGTHS)) == 7


def test_search_finds_a_metric(tab, address):
    tab.goto(f"{address}search.html?q=NMR")
    tab.wait_for_selector('#search-results a[href*="book/metrics.html"]')
    assert tab.faults == []
