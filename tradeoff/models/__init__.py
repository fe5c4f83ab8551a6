"""Backbones, heads and pre-training methods."""
