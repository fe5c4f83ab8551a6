"""The steps that make encoders, and the mixtures that they are trained on."""
