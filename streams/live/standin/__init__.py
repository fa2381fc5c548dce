"""Loopback stand-ins for Bluesky and X, written from their published specifications. Everything on them is synthetic."""
