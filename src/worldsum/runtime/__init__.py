"""What every layer runs on: kernels, budgets, threads and progress."""
