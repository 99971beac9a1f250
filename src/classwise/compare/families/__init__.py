"""Each family's candidates for a problem of a given size: a quick one, then the likeliest to help.

A family's module holds all that the search knows of it, as a `SearchSpace`. `size`, `documents` and
`multilabel` hold what the families share.

A candidate's cost is estimated as seconds per training row, from timings on one core. Where all
rows would cost more than its share of the budget, it trains on a sample or for fewer iterations.
"""
