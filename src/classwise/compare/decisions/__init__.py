"""From probabilities to decisions: costs, cut-offs and prediction sets."""
