"""Plots, the HTML report, animations and RViz overlays."""
