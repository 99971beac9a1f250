"""What every kernel shares: compilation, vectors, threads, random numbers and plain records."""
