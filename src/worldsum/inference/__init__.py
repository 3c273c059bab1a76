"""Answers about a factor graph."""
