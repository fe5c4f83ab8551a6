"""Features, label subsets, probes and fine-tuning."""
