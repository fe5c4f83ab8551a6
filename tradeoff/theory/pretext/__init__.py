"""Pretext learning that is guided by downstream data."""
