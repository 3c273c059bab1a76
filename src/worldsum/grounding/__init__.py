"""First-order rules and facts, and the ground factors that they stand for."""
