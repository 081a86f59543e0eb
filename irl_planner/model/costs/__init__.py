"""Cost as a function of map features: linear, boosted trees, or a neural network."""
