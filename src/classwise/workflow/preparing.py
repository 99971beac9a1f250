"""From the user's data to the problem that the search works on."""

from dataclasses import dataclass

from classwise.arguments import read_directions
from classwise.compare.comparison import pose_problem
from classwise.compare.decisions.decide import DecisionPlan, plan_decision
from classwise.compare.trials.problem import Problem
from classwise.dataset.dataset import Dataset
from classwise.errors import InputError
from classwise.features.extract import Extractor, fit_extractor
from classwise.features.images.screening import drop_unreadable
from classwise.io.table import RawTable
from classwise.messages import suggest
from classwise.model.background import Background, fit_background
from classwise.runtime.progress import Progress
from classwise.workflow.request import Request
from classwise.workflow.unseen import set_aside


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows, and the parts of the model that are the same whichever classifier wins."""

    dataset: Dataset
    test: RawTable | None
    repeats_test: bool  # Whether the data had copies of test rows, which `dataset` is rid of.
    extractor: Extractor
    background: Background
    plan: DecisionPlan
    problem: Problem


def prepare(dataset: Dataset, request: Request, progress: Progress) -> Prepared:
    """Check the request against the data, and then extract the features and choose the folds."""
    if (target := dataset.target) is None:
        raise InputError(
            f"Name the column of {dataset.name} to predict with --target. "
            + suggest("", [column.name for column in dataset.columns])
        )
    directions = read_directions(request.increasing, request.decreasing, dataset, target)
    plan = plan_decision(request.deciding, request.metric, target)
    test, n_rows = None, len(dataset.y)
    if request.test is not None:
        test, dataset = set_aside(request, dataset, target)
    repeats_test = len(dataset.y) < n_rows
    extractor, table = fit_extractor(dataset.schema, dataset.frame, request.embed, progress)
    dataset, table = drop_unreadable(dataset, table)
    problem = pose_problem(dataset, table, target.n_classes, directions, request.comparing)
    background = fit_background(dataset.schema, dataset.frame, table, problem.seed)
    return Prepared(dataset, test, repeats_test, extractor, background, plan, problem)
