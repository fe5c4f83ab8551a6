"""Decoding: from any file's bands and numbers to 8-bit RGB at one size."""
