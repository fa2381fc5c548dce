"""The library of labelled examples. Internal: the public names are in `turfwatch`."""

__all__: list[str] = []
