"""What a user takes away: the export, its card, its loader and ONNX graph, and predictions."""
