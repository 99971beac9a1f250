"""What a family offers the search: its candidates for each kind of problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from classwise.compare.families.documents import on_shared_sample
from classwise.compare.families.size import CandidateSource, ProblemSize
from classwise.compare.trials.cross_validation import CVResult
from classwise.compare.trials.trial import Candidate
from classwise.families import FAMILIES


@dataclass(frozen=True)
class Template:
    """Configurations for tables, among which `python -m benchmarks.portfolio` chooses.

    Attributes
    ----------
    build
        Takes a `ProblemSize` and one value for each key of `grid`, as keywords. Returns the
        candidate, or None if the configuration does not apply to that problem.
    grid
        The values of each keyword, which JSON must be able to hold.
    n_samples
        How many random points of the grid are scored, if it has more.
    points
        Further configurations to score, which were designed rather than drawn.
    """

    build: Callable[..., Candidate | None]
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    n_samples: int = 12
    points: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True)
class SearchSpace:
    """A family's candidates. Only `table` is required: every other kind of problem can use it.

    Attributes
    ----------
    table
        Yields the fixed candidates for a table: a quick one, then any that the family needs beside
        those of `templates`, most promising first.
    text
        The same for data that is mostly text, if the family can learn from sparse n-grams.
    dense
        The same for the principal components of images, embeddings or text.
    multilabel
        The same for a table with several outputs.
    multi_output
        Wraps whichever of those applies when there are several outputs, as `fit_jointly` does.
        Without it, each output gets a fit of its own.
    streaming
        For an estimator with `partial_fit`: returns the hyperparameters to set before a chunk,
        given its matrix, the fraction of the file read so far, and whether it is the first.
    update_size
        Records what the family's quick candidate showed about the data, for all later candidates.
    obstacle
        Returns why the family cannot learn a problem, or None if it can.
    templates
        The family's configurations for the learned portfolio, by name.
    """

    table: CandidateSource
    text: CandidateSource | None = None
    dense: CandidateSource | None = None
    multilabel: CandidateSource | None = None
    multi_output: Callable[[CandidateSource, ProblemSize], Iterator[Candidate]] | None = None
    streaming: Callable[[Any, float, bool], dict[str, Any]] | None = None
    update_size: Callable[[ProblemSize, CVResult], ProblemSize] | None = None
    obstacle: Callable[[ProblemSize], str | None] = lambda size: None
    templates: Mapping[str, Template] = field(default_factory=dict)

    def candidates(self, size: ProblemSize) -> Iterator[Candidate]:
        """Yield the fixed candidates for a problem."""
        generate = self.table
        if size.is_document and size.texts and self.text:
            generate = self.text
        elif size.is_document:
            generate = self.dense or partial(on_shared_sample, self.table)
        elif size.outputs > 1 and self.multilabel:
            generate = self.multilabel
        return self._for_outputs(generate, size)

    def configured(
        self, size: ProblemSize, template: str, params: Mapping[str, Any]
    ) -> Iterator[Candidate]:
        """Yield the candidate of a configuration, if it applies to the problem.

        Configurations are learned on tables with one output. They also serve several outputs, if
        the family has no candidates of its own for those, but never text or images.
        """
        has_own = size.is_document or (size.outputs > 1 and self.multilabel)
        if has_own or template not in self.templates:
            return iter(())
        build = self.templates[template].build
        return self._for_outputs(lambda size: filter(None, [build(size, **params)]), size)

    def _for_outputs(self, generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
        if size.outputs > 1 and self.multi_output:
            return self.multi_output(generate, size)
        return generate(size)


def search_space(family: str) -> SearchSpace:
    """Return the search space of a family in `FAMILIES`."""
    return resolve_name(f"{__package__}.{FAMILIES[family].search_space}")


def fit_jointly(generate: CandidateSource, size: ProblemSize) -> Iterator[Candidate]:
    """Yield the candidates of `generate`, each fitted to all outputs at once.

    That is cheaper than a fit for each, and lets rare labels learn from common ones. A family that
    cannot do so fits each output to the same encoded matrix (binary relevance).
    """
    return (replace(candidate, joint=True) for candidate in generate(size))
