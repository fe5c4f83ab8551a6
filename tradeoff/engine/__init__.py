"""Keyed steps: their graph, their state in a store, their cost and their execution."""
