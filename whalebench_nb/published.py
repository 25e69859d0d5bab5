"""The tables of Schall et al. (2024), from the `data/` folder that comes with the package."""

from pathlib import Path

import pandas as pd

# A wheel carries the folder inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parent
DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent / "data"


def site_years() -> pd.DataFrame:
    """Return Table 1: each site-year's calls by type, with its site, year and hours."""
    return pd.read_csv(DATA / "table1.csv", index_col="site_year")


def benchmark_results() -> pd.DataFrame:
    """Return Table 5 as printed, laid out like `Run.summary`."""
    table = pd.read_csv(DATA / "table5.csv", index_col=["metric", "statistic"])
    return table.rename_axis(columns="model")
