"""Finding the leaf that each row reaches in each tree.

`traversal` follows one row down one tree. It defines the right answer, and serves small batches.
The other modules give the same leaves for large batches, many times faster:

1. `packed` copies the nodes into records in the precision of the rows, once for a model.
2. `top_levels` picks the splits of each tree that many rows reach, once for a model.
3. `row_blocks` cuts the matrix into blocks of rows, and `transpose` stores each by feature.
4. `bitvectors` takes all the rows of a block through a tree's top levels, with one bit a row.
5. `interleaved` takes them the rest of the way, a level at a time, and adds up the leaves.
"""
