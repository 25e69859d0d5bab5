import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from whalebench_nb.windows import count_windows, cut_windows, window_starts


@given(st.integers(0, 20_000) | st.sampled_from([3749, 3750, 4374, 4375]))
def test_the_grid_holds_every_whole_window_and_no_other(n_samples):
    expected = [first for first in range(0, n_samples, 625) if first + 3750 <= n_samples]
    windows = cut_windows(np.arange(n_samples))
    assert windows.shape == (len(expected), 3750) == (count_windows(n_samples), 3750)
    assert windows[:, 0].tolist() == expected
    assert windows[:, -1].tolist() == [first + 3749 for first in expected]
    assert (window_starts(n_samples) * 250).tolist() == expected
