"""The hidden-feature model of Shi et al."""
