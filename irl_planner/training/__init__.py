"""Components of a training job: folds, the training loop, checkpoints and corrections."""
