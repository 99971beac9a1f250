"""Text as counts of word and character n-grams."""
