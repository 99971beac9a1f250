"""What is worked out from a finished comparison, for the run and its report."""
