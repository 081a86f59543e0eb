"""Map features, cost models that turn them into a directional cost, and the model file."""
