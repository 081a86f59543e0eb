"""Online learning: records, trains and replaces the model while the robot runs."""
