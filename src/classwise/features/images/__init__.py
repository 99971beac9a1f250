"""Images as pixels, gradient histograms and colour."""
