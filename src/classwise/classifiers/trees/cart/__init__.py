"""CART (Breiman, Friedman, Olshen and Stone, 1984), for the single tree and for both forests.

`solver` and `subtrees` share the work among threads. `grower` is the kernel: for each node it calls
`node_stats` and then `splitter`, which reads codes from `columns` and has `unsorted_scan` or
`sorted_scan` score splits by the `criterion`. `state` describes the data that they all share.
"""
