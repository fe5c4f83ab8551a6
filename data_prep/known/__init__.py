"""The published data sets, in each layout in which they circulate."""
