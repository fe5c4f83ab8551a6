"""The searcher, the trials and their resources. The only package that imports Ray."""
