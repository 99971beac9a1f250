"""Linear and quadratic discriminant analysis: a normal distribution for each class."""
