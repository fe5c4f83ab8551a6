"""Weights that others have trained, read into one of our backbones.

Planning imports these modules, so they import torch only inside the functions that need it.
Whatever is wrong with the weights is a ValueError, whose message is meant for the user.
"""
