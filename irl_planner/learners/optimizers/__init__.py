"""Parameter updates of a cost model, given the gradient of the loss."""

# Import nothing here: `adagrad` must load without torch, and the rest without LightGBM.
