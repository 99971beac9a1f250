"""Whether the report is whole, and the run on time, at short time limits.

python -m benchmarks.report --data DIR --time-limit 10 adult bank_full
"""

import argparse
import re
import tempfile
from pathlib import Path

import classwise as cw
from classwise.runtime.stopping import clock


def titles(path: Path) -> list[str]:
    """Return the titles of a page's parts, without the names of the columns that they are of."""
    return [one.partition(" of ")[0] for one in re.findall("<h3>(.*?)<", path.read_text("utf-8"))]


def main() -> None:
    """Print each run's seconds, its parts against those with no deadline, and the hurried ones."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--time-limit", type=float, default=10)
    parser.add_argument("tables", nargs="+")
    arguments = parser.parse_args()
    for name in arguments.tables:
        with tempfile.TemporaryDirectory() as folder:
            train = arguments.data / "tables" / f"{name}.train.parquet"
            start = clock()
            run = cw.train(train, "label", time_limit=arguments.time_limit, out=folder)
            seconds = clock() - start
            page, unhurried = Path(folder, "report.html"), Path(folder, "unhurried.html")
            run.save_report(unhurried)
            hurried = re.findall("to keep the time limit: (.*?)\\.", page.read_text("utf-8"))
            parts = f"{len(titles(page))} of {len(titles(unhurried))} parts"
            print(f"{name}: {seconds:.1f} s, {parts}; smaller samples: {hurried}", flush=True)


if __name__ == "__main__":
    main()
