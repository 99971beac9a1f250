import os

import pytest

from classwise.runtime.files import atomic_write, try_writing


def test_trying_a_folder_leaves_nothing_in_it(tmp_path):
    try_writing(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):
        try_writing(tmp_path / "absent")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    with pytest.raises(OSError, match="full"), atomic_write(tmp_path / "model") as file:
        file.write(b"half")
        raise OSError("disk full")
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("model", b"old")]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes, and links need a privilege.")
def test_a_replaced_file_stays_private_and_linked(tmp_path):
    (model := tmp_path / "model").touch(0o600)
    (link := tmp_path / "latest").symlink_to(model)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink() and (model.read_bytes(), model.stat().st_mode & 0o777) == (
        b"new",
        0o600,
    )
