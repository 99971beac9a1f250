"""Which rows are scored, against what, and how to choose on them without cheating."""
