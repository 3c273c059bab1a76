"""Formulas: their text, their trees, and whether they can hold."""
