import io

import pytest

import whalebench_nb as wb

from support import ToneDetector


def footnote(figure):
    figure.savefig(io.BytesIO())
    return figure.get_supxlabel()


@pytest.mark.parametrize(("block", "source"), [("sim-east", "SIMULATED"), ("e$_$", "Data: data;")])
def test_every_figure_says_where_its_data_is_from(data, tmp_path, block, source):
    (data / "east").rename(data / block)
    fold = wb.run_fold(data, block, model=ToneDetector, out=tmp_path / "run", seed=3)
    run = wb.load_run(tmp_path / "run")
    for figure in (wb.plots.metrics(run), wb.plots.confusion(fold), wb.plots.learning_curves(fold)):
        assert source in footnote(figure) and "profile quick, seed 3" in footnote(figure)


def test_figure_4_has_each_folds_metrics(cnn_run):
    run = wb.load_run(cnn_run[1])
    for ax, name in zip(wb.plots.metrics(run).axes, ("tcr", "nmr", "cmr", "f"), strict=True):
        dots = [line.get_ydata()[0] for line in ax.lines if line.get_marker() == "o"]
        assert dots == [run[0].metrics[name]]


def test_fold_figures_show_the_folds_numbers(cnn_run):
    *_, fold = cnn_run
    cells = [text.get_text() for text in wb.plots.confusion(fold).axes[0].texts]
    assert cells[0] == f"{fold.metrics['tcr_ABZ']:.1%}\n{fold.confusion.iat[0, 0]}"
    validation = wb.plots.learning_curves(fold).axes[0].lines[1]
    assert list(validation.get_ydata()) == fold.history["val_loss"].tolist()
