"""Measures judges on labelled cascades."""
