"""Which candidates are tried, in what order, and until when."""
