"""The store: data sets, finished steps, checkpoints, leases, and a node's cache of remote files."""
