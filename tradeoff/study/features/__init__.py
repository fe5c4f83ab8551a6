"""The step that runs a frozen encoder over a split."""
