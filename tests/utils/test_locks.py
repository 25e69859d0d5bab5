import errno
import os

import pytest

import whalebench_nb as wb
from whalebench_nb._utils.files import locked


def test_a_second_writer_is_refused_until_the_first_has_ended(tmp_path):
    with locked(tmp_path), pytest.raises(wb.InputError, match="another run"), locked(tmp_path):
        pass
    with locked(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cause", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP])
def test_a_killed_job_stops_nobody_on_a_disk_without_file_locks(tmp_path, monkeypatch, cause):
    def flock(*_):
        raise OSError(cause, os.strerror(cause))

    monkeypatch.setattr("fcntl.flock", flock)
    (tmp_path / ".whalebench-lock").write_text("123\nanother-node\n")
    with locked(tmp_path):
        (tmp_path / "work").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["work"]
