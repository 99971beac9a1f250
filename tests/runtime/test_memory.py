import psutil
import pytest

from classwise.errors import InputError
from classwise.runtime.memory import MemoryBudget, available_bytes


@pytest.mark.parametrize(
    ("given", "limit"),
    [
        ("2GB", 2e9),
        ("2g", 2e9),
        (" 800 MB", 8e8),
        ("1.5GiB", 1.5 * 2**30),
        (3e9, 3e9),
        (10**9, 1e9),
    ],
)
def test_sizes_are_read_with_their_units(given, limit):
    assert MemoryBudget.of(given).limit == limit


@pytest.mark.parametrize("given", ["lots", "2", "", "-1GB", "100MB", float("nan"), True])
def test_a_size_that_cannot_be_kept_is_refused(given):
    with pytest.raises(InputError, match="such as 2GB"):
        MemoryBudget.of(given)


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000"}),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "1000\n"}),
    ],
)
def test_a_container_lowers_the_default(tmp_path, group, files):
    assert available_bytes(tmp_path) == psutil.virtual_memory().total
    texts = {"proc/self/cgroup": group} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == 1000
