"""How events and results move. Internal: the public names are in `turfwatch`."""

__all__: list[str] = []
