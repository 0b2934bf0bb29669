"""The key `fit`: from scores to histograms, the files that fitting tools read, and a limit."""
