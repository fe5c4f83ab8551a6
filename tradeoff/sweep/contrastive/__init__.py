"""Sweeps that pre-train encoders on mixtures of images and evaluate them."""
