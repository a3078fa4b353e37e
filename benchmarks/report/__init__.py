"""Turns the results into the tables and plots of docs/benchmarks.md."""
