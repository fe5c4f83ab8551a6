"""One image, from any file's bands and numbers to 8-bit RGB at one size.

An export carries a copy of `like_stored` and of every module that it imports, joined into one file.
So those modules share one namespace, and import any library but NumPy and Pillow where they use it.
"""
