"""The page, its tables and figures, the decision, and the one engine for intervals."""
