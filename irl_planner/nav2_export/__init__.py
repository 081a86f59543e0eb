"""A learned cost as masks and parameters for a stock Nav2."""
