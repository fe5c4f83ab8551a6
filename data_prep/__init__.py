"""Raw image formats to FFCV betons with a manifest. Imports nothing from `tradeoff`."""
