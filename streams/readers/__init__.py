"""Readers of dumps, labels and follow files."""
