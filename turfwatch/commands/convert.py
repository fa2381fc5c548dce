"""`turfwatch convert`"""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from detector.records.events import Rejected, encode_event
from turfwatch.commands.flags import with_settings
from turfwatch.commands.json_lines import write_json_lines
from turfwatch.commands.terminal import err, plain, showing_steps
from turfwatch.settings.readers import ReadingSettings

SHOWN_REJECTS = 20


@with_settings
def command(
    paths: Annotated[list[Path], typer.Argument(help="Dumps, result folders, or - for standard input.")],
    reading: ReadingSettings,
) -> None:
    """Write dumps as events on standard output, in time order."""
    from streams.readers.dump import open_dump
    from turfwatch.assembly.inputs import holds_results, kept_events

    shown: list[Rejected] = []

    def keep(rejected: Rejected) -> None:
        if len(shown) < SHOWN_REJECTS:
            shown.append(rejected)

    folders = [path for path in paths if holds_results(path)]
    dumps, kept = [path for path in paths if path not in folders], chain.from_iterable(map(kept_events, folders))
    with showing_steps() as progress:
        dump = open_dump(dumps, reading.options(), keep, partial(progress, "Reading"), kept)
    with dump:
        write_json_lines(map(encode_event, dump.distinct_events()))
    for rejected in shown:
        err.print(plain(str(rejected)))
    for note in dump.notes:
        err.print(plain(note))
    more = f" (the first {len(shown)} are above)" if dump.rejected > len(shown) else ""
    err.print(f"events: {dump.count}, skipped records: {dump.rejected}{more}")
