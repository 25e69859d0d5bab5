import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import whalebench_nb as wb
from whalebench_nb._utils.provenance import describe_code

from support import ToneDetector

CELL = """
from support import ToneDetector

GAIN = 2

def louder(samples):
    return [GAIN * sample for sample in samples]

class Mine(ToneDetector):
    name = "mine"

    def scores(self, samples):
        return super().scores(louder(samples))  # a comment
"""


def in_a_notebook(source):
    shell = InteractiveShell.instance()
    shell.run_cell(source).raise_error()
    return describe_code(shell.user_ns["Mine"]())


def without_source(source):
    exec(source, names := {"__name__": "__main__"})
    return describe_code(names["Mine"]())


@pytest.fixture(autouse=True)
def _no_shell_left(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    yield
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("define", [in_a_notebook, without_source])
def test_the_hash_follows_the_code_and_not_its_comments(define):
    first = define(CELL)
    assert (first["module"], first["qualname"]) == ("__main__", "Mine")
    assert define(CELL.replace("a comment", "another")) == first
    for old, new in [("= 2", "= 3"), ("GAIN *", "GAIN +"), ("louder(samples))", "samples)")]:
        assert define(CELL.replace(old, new))["sha256"] != first["sha256"]


def test_a_fold_records_its_code(data):
    code = wb.run_fold(data, "east", model=ToneDetector).record["code"]
    assert (code["module"], code["qualname"], len(code["sha256"])) == (
        "support",
        "ToneDetector",
        64,
    )
    assert describe_code(wb.make_model("cnn")) == {"release": wb.__version__}
