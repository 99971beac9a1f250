"""A linear model of random Fourier features: a kernel method that stores no training rows."""
