"""Answering HTTP requests with a model. This needs the `serve` extra."""
