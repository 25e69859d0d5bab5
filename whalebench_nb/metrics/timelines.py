"""Windows gathered into bins of time."""

import numpy as np
import pandas as pd


def shares_over_time(flags: pd.DataFrame, at_s: pd.Series, bin_s: float) -> pd.DataFrame:
    """Return the mean of each 0/1 column in each bin, indexed by the bin's middle in seconds.

    One row of NaN follows each stretch of recording, so that a line through them breaks at a gap.

    >>> shares_over_time(pd.DataFrame({"a": [1, 0, 1]}), pd.Series([0, 5, 90]), 10)["a"].to_dict()
    {5.0: 0.5, 15.0: nan, 95.0: 1.0}
    """
    shares = flags.groupby((at_s // bin_s).astype("int64").to_numpy()).mean()
    shares = shares.reindex(np.union1d(shares.index, shares.index[:-1] + 1))
    return shares.set_axis((shares.index + 0.5) * bin_s)
