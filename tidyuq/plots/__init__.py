"""Plots, each a plain `plotnine.ggplot`."""
