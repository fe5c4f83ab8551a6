"""Tables, statistics, figures and the report, from the store alone."""
