"""Motion models, one per module, and robot footprints."""
