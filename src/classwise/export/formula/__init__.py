"""Each of a model's records, from its columns to its decision, as operations of a `Backend`."""
