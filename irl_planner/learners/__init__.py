"""Methods that learn a cost or a policy from demonstrations.

One training step of a cost, as `training.loop` runs it:

1. `examples` has snapped each demonstration to a lattice, and `batch` packs several into one.
2. The cost model turns the batch's features into a cost for each cell and direction.
3. A `base.Learner` plans under that cost. It returns the loss and its gradient with respect to the
   cost: the demonstrated minus the planned visitation.
4. One of the `optimizers` takes that gradient back to the cost model's parameters and updates them.

Methods differ only in step 3. Start with `irl.maxent`, the default, whose gradient is computed in
`MaxEnt.compute_loss_and_gradient`. `irl` holds the methods that learn a cost, `imitation` those
that learn a policy, and `methods` maps each value of `training.method` to its classes.

`causal` is independent of the rest: it solves tabular MDPs with stochastic transitions.
"""

# Import nothing here: `causal` and `optimizers.adagrad` must load without torch.
