"""Exact sums over the worlds of a first-order theory, by counting interchangeable constants."""
