"""Benchmarks, scoring and statistics."""
