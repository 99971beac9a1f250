"""Finding whether rows depend on each other, which decides how models are validated.

`detect` makes the `choice`. It asks `groups` and `near_copies` whether people or things recur, and
`order` whether time or the file's order matters. Each first looks for a cheap sign in the `rows`,
and only then fits the `quick_model`, to see if it scores worse with the structure held out.
"""
