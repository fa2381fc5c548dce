"""Loopback stand-ins for Bluesky and X, written from their specifications. Everything on them is synthetic."""
