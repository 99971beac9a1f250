"""Trees and their ensembles, which share binning, one node layout and one prediction path."""
