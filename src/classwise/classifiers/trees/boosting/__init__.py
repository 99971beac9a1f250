"""Histogram-based gradient boosting (Friedman, 2001; Ke et al., 2017).

Read from the top down:

    hist, classic, base the two estimators, which validate, and what they share
    solver, parts/      the rows, in memory or in parts; call the kernel until it is done
    config, plan        the hyperparameters and the rows' totals; allocate the `workspace`
    booster             the kernel: gradients, a tree, the score update, early stopping
    grower, nodes       the order in which a tree grows, and the operations on its nodes
    scheduler           which thread does which task
    protocol            what the grower asks of the rows
    splits, histograms  from histograms to each feature's best split
    shard, gradients    the rows and their scores, which answer requests with integer sums
    codes, layout       the binned columns, and where each bin lies in a histogram
"""
