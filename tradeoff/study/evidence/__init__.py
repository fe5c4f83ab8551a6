"""What the reports of all kinds of step read: the results, grouped for comparison."""
