"""One file a method. `tradeoff.models.settings.METHODS` lists them."""
