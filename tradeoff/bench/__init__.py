"""Benchmarks and their baselines. They run without Ray, FFCV or pydantic."""
