from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

from classwise.api.folder import TRIALS, claim_run_folder


def test_runs_that_start_together_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    together = Barrier(8)

    def claim(_):
        together.wait()
        with claim_run_folder("x.csv", resume=False) as folder:
            together.wait()
            return folder.name

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(claim, range(8))) == [f"x-{n}" for n in range(1, 9)]
    assert not list(Path().glob("runs/*"))


def test_resuming_finds_the_last_unfinished_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("x-2", "x-10", "x-y-30"):
        Path("runs", name, TRIALS).mkdir(parents=True)
        Path("runs", name, TRIALS, "a.trial").touch()
    Path("runs/x-11").mkdir()
    with claim_run_folder("x.csv", resume=True) as folder:
        assert folder.name == "x-10"
    with claim_run_folder("z.csv", resume=True) as folder:
        assert folder.name == "z-1"
