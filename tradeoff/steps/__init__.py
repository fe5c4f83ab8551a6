"""What a trial does for each kind of step: the glue between the store and the compute packages."""
