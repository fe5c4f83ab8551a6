"""The search for a mixture's weights, by short runs."""
