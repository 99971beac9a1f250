"""Naive Bayes: every feature is taken to be independent of the others, given the class."""
