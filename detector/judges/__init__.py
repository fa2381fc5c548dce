"""Judges: each turns snapshots into verdicts."""
