"""From a sweep file to settings, a graph of keyed steps and its cost. No Ray, no torch."""
