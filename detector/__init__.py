"""What a cascade is and how it is judged. Internal: the public names are in `turfwatch`."""

__all__: list[str] = []
