"""A saved model on new rows: whether it still holds, and how it compares with another.

`scan` reads the rows once. `verdict` judges them, or one of their `periods`, by the tests of
`model.drift`, `shares` and `performance`, and gives a `result`.
"""
