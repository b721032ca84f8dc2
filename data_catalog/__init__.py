"""Data sets and benchmarks, the diagnosis vocabulary, and the paper's tables."""
