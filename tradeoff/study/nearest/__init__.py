"""The step that picks the images of a data set that lie nearest to another's."""
