"""Exact k-nearest-neighbour search, and the classifier and regressor that use it.

`search` chooses between the `sparse` and the `dense` index. The dense one is built from
`duplicates`, `quantisation` and `kd_tree`, and is searched by `traversal`, which filters rows with
`leaf_distances` and `candidates`. Both fill a `top_k`.
"""
