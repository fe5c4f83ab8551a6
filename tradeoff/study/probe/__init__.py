"""The step that fits classifiers on frozen features."""
