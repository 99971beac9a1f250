"""Finding whether rows depend on each other, which decides how models are validated."""
