"""One training run: load, prepare, search, finish."""

from contextlib import ExitStack

from classwise.compare.budget import Deadline
from classwise.compare.memory.gate import MemoryGate
from classwise.compare.search.portfolio import Portfolio
from classwise.compare.search.precompile import precompiling_ahead
from classwise.compare.search.schedule import Search
from classwise.compare.trials.trial import Executor, run_on_threads
from classwise.runtime.pool import serial_blas, thread_budget
from classwise.runtime.progress import Progress
from classwise.workflow.finish import Result, finish
from classwise.workflow.load import load_dataset
from classwise.workflow.notes import memory_notes
from classwise.workflow.options import TrainOptions
from classwise.workflow.prepare import prepare
from classwise.workflow.resume import keeping_trials, open_journal
from classwise.workflow.streaming import stream_remaining_rows


def run_training(options: TrainOptions, progress: Progress, result_type: type[Result]) -> Result:
    """Compare the models, build the best, and write the run's folder if it has one.

    `result_type` lets the API, a layer above, have the result as its own subclass.
    """
    deadline = Deadline(options.compare.budget)
    with thread_budget(options.jobs), serial_blas(), ExitStack() as stack:
        if options.out is not None:
            stack.enter_context(keeping_trials(options.out))
        cluster = None
        if options.cluster is not None:
            from classwise.runtime.cluster import connect

            progress("Reaching the cluster", 0, 0)
            cluster = stack.enter_context(connect(options.cluster))

        compilers = stack.enter_context(precompiling_ahead(options.compare.models, options.memory))
        dataset, sample = load_dataset(options, deadline, progress)
        prepared = prepare(dataset, sample, options, progress)
        del dataset  # Frees its memory, if `prepared` holds a filtered copy.

        execute: Executor = run_on_threads
        lookahead = 0
        if cluster is not None:
            from classwise.compare.trials.remote import ClusterExecutor

            execute = ClusterExecutor(cluster, prepared.problem)
            lookahead = cluster.n_threads // 2 + 2  # Enough candidates to keep the workers busy.
        journal = open_journal(prepared, options, execute)
        gate = MemoryGate(
            options.memory, prepared.problem, journal or execute, cluster is None, bool(sample)
        )

        streamed, notes = stream_remaining_rows(prepared, options, gate, deadline, progress)
        n_test_rows = 0 if prepared.test is None else prepared.test.frame.height
        has_report, has_curves = options.out is not None, options.compare.favours("additive")
        end = deadline.search_end(prepared.problem, n_test_rows, has_report, has_curves)
        cluster_threads = 0 if cluster is None else cluster.n_threads
        portfolio = Portfolio(prepared.problem, options.compare, streamed, cluster_threads)
        lookahead = lookahead and min(lookahead, gate.n_at_once(portfolio.quick) // 2)
        search = Search(prepared.problem, gate, end, gate)
        search.run(portfolio, prepared.dataset.suspected_leaks, progress, lookahead)
        compilers.close()
        notes += memory_notes(gate)
        if sample is not None and not options.sample_only:
            from classwise.workflow.all_rows import boost_on_all_rows

            notes += boost_on_all_rows(
                search, gate, prepared, options, cluster, journal, deadline, progress
            )
        search.memory = None
        return finish(search, prepared, options, deadline, journal, notes, progress, result_type)
