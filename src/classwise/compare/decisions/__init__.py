"""From probabilities to decisions: costs, thresholds and prediction sets."""
