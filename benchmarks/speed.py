"""Race every estimator against its peers, and print time and quality side by side.

    python -m benchmarks.speed --data DIR
    python -m benchmarks.speed --data DIR --families knn,forest --shapes small,tall --alone

The peers are the `peers` dependency group. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import geometric_mean

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info

from benchmarks.beyond import run_all
from benchmarks.families import FAMILIES, Family
from benchmarks.race import Result, fastest_peer, race
from benchmarks.settings import VARIED
from benchmarks.shapes import SHAPES, STANDARD, UNTUNED
from classwise.runtime.vector import REGISTER_BYTES

NOTICEABLE_SECONDS = 0.01  # A fit that takes this long must be twice as fast as its peer.


@dataclass(frozen=True)
class Ratio:
    """The fastest peer's time over ours, and the `least` that it should be."""

    family: str
    stage: str
    shape: str
    value: float
    least: float


def _names_among(known: Iterable[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"{sorted(unknown)} not among {', '.join(known)}")
        return text.split(",")

    return names


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder with tables/, images/ and text/")
    add("--families", type=_names_among(FAMILIES), default=FAMILIES, help=", ".join(FAMILIES))
    add("--shapes", type=_names_among(SHAPES), help=", ".join(SHAPES))
    add("--untuned", action="store_true", help=f"add the other shapes: {', '.join(UNTUNED)}")
    add("--settings", action="store_true", help="race other settings in place of the defaults")
    add("--beyond", action="store_true", help="add growth, memory, threads and start-up")
    add("--alone", action="store_true", help="time classwise without its peers")
    add("--peers", type=lambda text: text.split(","), help="race only these, named as printed")
    add("--repeats", type=int, default=5, help="the most runs of each; slow ones get fewer")
    return parser.parse_args()


def _print_kernels() -> None:
    """`OPENBLAS_CORETYPE` can hold the peers to an older CPU than our kernels are built for."""
    print(f"classwise uses vectors of {8 * REGISTER_BYTES} bits.")
    for library in threadpool_info():
        if library["user_api"] == "blas":
            name, kernel = Path(library["filepath"]).name, library.get("architecture", "its own")
            print(f"BLAS kernel: {kernel}, on {library['num_threads']} threads ({name}).")


def _print_results(title: str, results: list[Result]) -> None:
    print(title)
    for result in results:
        times = "".join(f"{stage:>9}{1e3 * t:10.2f} ms" for stage, t in result.seconds.items())
        quality = "".join(f"  {name} {value:.6g}" for name, value in result.quality.items())
        print(f"    {result.contender.name:13}{times}   score {result.score:.4f}{quality}")


def _report(name: str, shape: str, results: list[Result]) -> list[Ratio]:
    _print_results(f"{name} {shape}", results)
    ratios = []
    for stage, seconds in results[0].seconds.items():
        if peer := fastest_peer(results, stage):
            least = 2 if stage != "predict" and seconds >= NOTICEABLE_SECONDS else 1
            ratios.append(Ratio(name, stage, shape, peer.seconds[stage] / seconds, least))
            gap = results[0].score - peer.score
            print(f"    {stage}: {ratios[-1].value:.2f}x {peer.contender.name}, score {gap:+.4f}")
    sys.stdout.flush()
    return ratios


def _print_summary(ratios: list[Ratio], families: dict[str, Family]) -> bool:
    """Print a row a family and stage, and say whether every target was met."""
    shapes = [shape for shape in SHAPES if any(ratio.shape == shape for ratio in ratios)]
    width = max(len(f"{ratio.family} {ratio.stage}") for ratio in ratios)
    print(f"\n{'':{width}}" + "".join(f"{name:>13}" for name in [*shapes, "mean", "target"]))
    verdicts = []
    for family, stage in dict.fromkeys((ratio.family, ratio.stage) for ratio in ratios):
        own = [ratio for ratio in ratios if (ratio.family, ratio.stage) == (family, stage)]
        row = {ratio.shape: ratio.value for ratio in own}
        mean, target = geometric_mean(row.values()), families[family].targets[stage]
        verdicts.append(mean >= target and all(ratio.value >= ratio.least for ratio in own))
        cells = [f"{x:.2f}x" if x else "" for x in [*map(row.get, shapes), mean, target]]
        line = f"{family + ' ' + stage:{width}}" + "".join(f"{cell:>13}" for cell in cells)
        print(line, " met" if verdicts[-1] else " MISSED")
    return all(verdicts)


def _race_all(
    families: dict[str, Family], wanted: Container[str], options: argparse.Namespace
) -> bool:
    """Race each family on its wanted shapes, and say whether every target was met."""
    load, ratios = cache(lambda shape: SHAPES[shape](options.data)), []
    for name, family in families.items():
        ours, *peers = family.contenders
        peers = [peer for peer in peers if not options.peers or peer.name in options.peers]
        contenders = [ours] if options.alone else [ours, *peers]
        for shape in filter(wanted.__contains__, family.shapes):
            able = [contender for contender in contenders if shape not in contender.without]
            ratios += _report(name, shape, race(family, load(shape), able, options.repeats))
    return not ratios or _print_summary(ratios, families)


def main() -> int:
    """Run the races that the command line asks for."""
    options = _options()
    warnings.simplefilter("ignore", ConvergenceWarning)
    _print_kernels()
    print("The score is test accuracy, or R² for a regressor. 'both' is fit and predict.\n")
    shapes = [*(options.shapes or STANDARD), *(UNTUNED if options.untuned else ())]
    if options.settings:
        varied = {name: VARIED[name] for name in VARIED if name.split()[0] in options.families}
        met = _race_all(varied, options.shapes or SHAPES, options)
    else:
        met = _race_all({name: FAMILIES[name] for name in options.families}, shapes, options)
    return int(not ((not options.beyond or run_all(options.data)) and met))


if __name__ == "__main__":
    sys.exit(main())
