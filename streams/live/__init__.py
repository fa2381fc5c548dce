"""Live sources, and the driver that follows them."""
