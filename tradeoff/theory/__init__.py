"""The synthetic studies of the two papers. Each has its plan, its run and its report."""
