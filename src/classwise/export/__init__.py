"""A model as an ONNX graph or an SQL query.

`formula` writes each record once, as operations on matrices. `onnx` and `sql` implement those
operations, `check` compares the result with the model, and `write` puts the three together.
"""
