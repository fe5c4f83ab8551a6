"""Mixtures, sample order, the FFCV feed and augmentation."""
