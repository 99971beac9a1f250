"""Converting a fitted estimator to its *twin*, the scikit-learn class of the same name.

`convert` has an entry for each estimator, and `trees` builds the twins of the tree families. Only
`private` may use a private name of scikit-learn's.
"""
