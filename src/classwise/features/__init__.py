"""From typed columns to a model's matrix: extraction, and encoders for tables, text and images."""
