import pytest

from classwise.runtime.files import try_writing


def test_trying_a_folder_leaves_nothing_in_it(tmp_path):
    try_writing(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):
        try_writing(tmp_path / "absent")
