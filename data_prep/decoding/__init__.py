"""Decoding a whole set: many files or arrays, on all cores, and on one scale."""
