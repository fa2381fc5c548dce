"""Writes a small file in one step."""

import secrets
from pathlib import Path


def write_whole(path: Path, raw: bytes) -> None:
    """A reader sees the old file or the new one, even if the writer is killed or another writes at once."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{secrets.token_hex(8)}.part")  # No process id: each container numbers its own.
    draft.write_bytes(raw)
    draft.replace(path)
