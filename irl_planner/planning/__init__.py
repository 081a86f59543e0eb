"""Global path planning on a cost field, and post-processing of the paths."""
