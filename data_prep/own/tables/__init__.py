"""Tables, lists and sidecars that say each image's label, split and group."""
