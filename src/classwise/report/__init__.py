"""The report: one offline page about a run, or about a model on new rows."""
