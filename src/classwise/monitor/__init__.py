"""A saved model on new rows: whether it still holds, and how it compares with another.

`scan` reads the rows once. `checks` tests them, or one of their `periods`, with `model.drift`,
`shares` and `performance`, and `verdict` joins the findings into a `result`.
"""
