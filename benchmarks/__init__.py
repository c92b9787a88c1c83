"""Measurements of passsearch. docs/benchmarks.md has the methods and figures."""
