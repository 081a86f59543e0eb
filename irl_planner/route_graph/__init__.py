"""Learning the edge costs of a nav2_route graph."""
