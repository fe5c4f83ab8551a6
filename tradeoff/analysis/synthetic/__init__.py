"""The reports of the two synthetic kinds of sweep."""
