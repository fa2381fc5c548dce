"""Where an export came from. In a table it fills four last columns of the first row, so that the table stays plain."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any

from detector.records.base import encode
from streams.handover import write_csv
from streams.results import Summary

Row = dict[str, Any]


def provenance(summary: Summary | None, method: str, caveats: Sequence[str] = ()) -> dict[str, str]:
    if summary is None:
        return {"inputs": "Not recorded.", "method": method, "settings": "Not recorded.", "caveats": " ".join(caveats)}
    inputs = "; ".join(f"{one.name} (SHA-256 {one.sha256})" if one.sha256 else one.name for one in summary.inputs)
    return {
        "inputs": inputs or "Not recorded.",
        "method": method,
        "settings": encode(summary.settings | summary.versions).decode(),
        "caveats": " ".join([*caveats, *summary.caveats, *summary.reading]),
    }


def table(columns: Sequence[str], rows: Iterable[Row], about: dict[str, str]) -> bytes:
    """A column that a row lacks is empty, and a key that is no column is left out."""
    file, header = BytesIO(), (*columns, *about)
    filled = (row if at else row | about for at, row in enumerate(rows))
    write_csv(file, header, (list(map(row.get, header)) for row in filled))
    return file.getvalue()
