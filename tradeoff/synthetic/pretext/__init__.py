"""Pretext learning with downstream data, after Teng and Huang."""
