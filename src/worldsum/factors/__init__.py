"""The factor graph: flat arrays, numbered variables, no names."""
