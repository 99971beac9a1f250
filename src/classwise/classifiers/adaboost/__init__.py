"""AdaBoost, of classification trees or of any classifier that takes sample weights."""
