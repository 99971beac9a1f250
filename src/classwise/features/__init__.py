"""Column kinds, column checks, and the encoders for tables, text and images."""
