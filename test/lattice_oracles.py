"""Slow reference solutions for a lattice, which share no code with the kernels."""

import math
from collections import Counter

import numpy as np
from scipy import sparse

from irl_planner.core.directions import STEPS
from irl_planner.kernels.lattice import Lattice, Query, open_moves


def make_random_case(
    seed, shape=(9, 12), neighbours=16, costs=(2.1, 5.0), blocked=0.1, directed=True
):
    """Return a random lattice, and a query between two of its corners."""
    random = np.random.default_rng(seed)
    size = (*shape, neighbours if directed else 1)
    cost = np.exp(random.uniform(*np.log(costs), size)).astype(np.float32)
    passable = random.random(shape) >= blocked
    passable[:2, :2] = passable[-2:, -2:] = True
    query = Query((0, 0), (shape[0] - 1, shape[1] - 1))
    return Lattice(cost, open_moves(passable, neighbours), neighbours), query


def measure_crossed_cells(du, dv):
    """Return a step's length in each (row, column) that it crosses, by sampling along it."""
    fractions = (np.arange(8) + 0.5) / 8
    cells = Counter((round(t * dv), round(t * du)) for t in fractions)
    return {cell: math.hypot(du, dv) * points / 8 for cell, points in cells.items()}


class ReferenceGraph:
    """A query's steps as lists: `sources`, `targets` and `costs`. None leaves the goal."""

    def __init__(self, lattice, query):
        self.shape, self.size = (*lattice.shape, lattice.neighbours), math.prod(lattice.shape)
        self.start, self.goal = (
            int(np.ravel_multi_index(tuple(end), lattice.shape))
            for end in (query.start, query.goal)
        )
        window, cells = query.window or ..., np.moveaxis(np.indices(lattice.shape), 0, -1)
        allowed = np.zeros(lattice.shape, bool)
        allowed[window] = True
        detour = sum(np.linalg.norm(cells - end, axis=-1) for end in (query.start, query.goal))
        allowed &= detour <= query.reach + 1e-9
        self.allowed = allowed.ravel()
        cost = np.broadcast_to(lattice.cost, self.shape).astype(float)
        if query.extra is not None:
            cost[window] += query.extra[..., None]
        may_enter, may_leave = np.pad(allowed, 2), allowed & (cells != query.goal).any(axis=-1)
        sources, targets, lengths = [], [], []
        for step, (du, dv) in enumerate(STEPS[:: 16 // lattice.neighbours]):
            rows, columns = np.nonzero(may_leave & (lattice.moves >> step & 1 > 0))
            inside = may_enter[rows + dv + 2, columns + du + 2]
            source = rows[inside] * self.shape[1] + columns[inside]
            sources.append(source)
            targets.append(source + dv * self.shape[1] + du)
            parts = [
                (
                    np.full(len(source), length),
                    (source + v * self.shape[1] + u) * self.shape[2] + step,
                )
                for (v, u), length in measure_crossed_cells(du, dv).items()
            ]
            values, indices = (np.concatenate(part) for part in zip(*parts, strict=True))
            edges = np.tile(np.arange(len(source)), len(parts))
            lengths.append(sparse.csr_matrix((values, (edges, indices)), (len(source), cost.size)))
        self.sources, self.targets = np.concatenate(sources), np.concatenate(targets)
        self.lengths = sparse.vstack(lengths).tocsr()
        self.costs = self.lengths @ cost.ravel()

    def to_matrix(self, values):
        return sparse.csr_matrix((values, (self.sources, self.targets)), (self.size, self.size))

    def to_visitation(self, uses):
        """Return the visitation, given how often each step is used."""
        return (self.lengths.T @ uses).reshape(self.shape)

    def cost_to_go(self):
        costs = sparse.csgraph.dijkstra(self.to_matrix(self.costs).T, indices=self.goal)
        return np.where(self.allowed, costs, np.inf)

    def solve_sparse(self, scale=None):
        """Return the soft values and the visitation by sparse LU. `scale` prevents overflow."""
        scale = self.cost_to_go() if scale is None else np.ravel(scale)
        reached = np.isfinite(scale)
        scale = np.where(reached, scale, 0.0)
        exponents = scale[self.sources] - self.costs - scale[self.targets]
        weights = np.exp(np.where(reached[self.targets], exponents, -np.inf))
        # Without pivoting the factors hold no subtraction, so small values stay exact.
        system = (sparse.identity(self.size) - self.to_matrix(weights)).tocsc()
        factors = sparse.linalg.splu(system, diag_pivot_thresh=0.0, options={"SymmetricMode": True})
        z = factors.solve(np.eye(1, self.size, self.goal)[0])
        values = np.where(reached, scale - np.log(np.where(reached, z, 1.0)), np.inf)
        mass = factors.solve(np.eye(1, self.size, self.start)[0], trans="T")
        uses = mass[self.sources] * weights * z[self.targets] / (z[self.start] or 1.0)
        return values.reshape(self.shape[:2]), self.to_visitation(uses)

    def enumerate_paths(self, budget):
        """Map each path (a tuple of steps, loops included) within `budget` to its cost."""
        leaving = [np.flatnonzero(self.sources == cell).tolist() for cell in range(self.size)]
        paths, open_paths, cost_to_go = {}, [((), self.start, 0.0)], self.cost_to_go()
        while open_paths:
            steps, cell, cost = open_paths.pop()
            if cell == self.goal:
                paths[steps] = cost
            elif cost + cost_to_go[cell] <= budget:
                open_paths += [
                    ((*steps, step), self.targets[step], cost + self.costs[step])
                    for step in leaving[cell]
                ]
        return paths
