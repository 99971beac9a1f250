"""What users call: `train`, `load`, `read`, `Run`, `Model` and `AutoClassifier`."""
