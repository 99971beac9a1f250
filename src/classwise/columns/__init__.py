"""What a cell means: kinds of column, numbers, dates, missing values, and the schema."""
