"""From a sweep file to validated settings, a graph of keyed steps and its cost. No Ray, no torch."""
