"""The defaults of `train` that are not simply "absent", for Python and the command alike.

This imports nothing, so that `--help` can show them without loading the library.
"""

METRIC = "log_loss"
PREFER = "accuracy"
TIME_LIMIT = 60.0
SEED = 0
BLANK_LABELS = "unlabelled"
SCALE = (600.0, 50.0, 20.0)  # A scorecard's base points, base odds and points to double them.
