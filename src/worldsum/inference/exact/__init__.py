"""The exact engine: simplify, choose a tree, schedule, lay out, run."""
