"""Boosting on rows that come in parts, and that one process's memory need not hold.

The grower and the shards are those of a fit in memory. Read from the top down:

    fit        the entry point: bins from a sample, totals from the parts, and the main loop
    relay      the grower's requests, sent in batches so that few round trips are needed
    cluster    a store on each Dask worker, and what is done when one is lost
    store      one process's shards, in memory or in files, which add up their answers
    batch      a batch of requests, and the kernel that answers it for one shard
    part       a part's rows and totals, and how they are coded
    memory     how much room all that takes

Every answer is an integer, and every random draw is seeded by a row's position. So the model does
not depend on how the rows are cut into parts, or on who holds them.
"""

from classwise.classifiers.trees.boosting.parts.fit import Progress, fit_parts
from classwise.classifiers.trees.boosting.parts.memory import disk_bytes, least_memory
from classwise.classifiers.trees.boosting.parts.part import Part

__all__ = ["Part", "Progress", "disk_bytes", "fit_parts", "least_memory"]
