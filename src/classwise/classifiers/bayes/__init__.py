"""Naive Bayes: log P(x, class) = log P(class) + the sum over features of log P(x_j | class)."""
