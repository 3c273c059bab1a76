"""worldsum and its peers, side by side. Run `python -m benchmarks --help` from the repository root."""
