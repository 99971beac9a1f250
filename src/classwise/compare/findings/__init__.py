"""What is computed from a finished comparison, for the run and its report."""
