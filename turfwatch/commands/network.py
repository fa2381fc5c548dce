"""`turfwatch network`"""

from pathlib import Path
from typing import Annotated

import typer

from detector.durations import parse_duration
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err
from turfwatch.commands.terminal import out as terminal
from turfwatch.settings.readers import ReadingSettings


@with_settings
def command(
    paths: Annotated[list[Path], typer.Argument(help="Result folders of scan or watch; with --window, dumps.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where network.graphml, nodes.csv and edges.csv go.")],
    reading: ReadingSettings,
    window: Annotated[
        float | None,
        typer.Option(parser=parse_duration, metavar="60s", help="Join accounts that repost this close in time."),
    ] = None,
    weight: Annotated[int, typer.Option(min=1, help="With --window: how often they must have done so.")] = 2,
    pairs: Annotated[bool, typer.Option(help="Add strong pairs that are in no group.")] = True,
    audiences: Annotated[bool, typer.Option(help="Add the groups that just follow one account.")] = False,
) -> None:
    """Export the groups that were found, or a fixed-window co-repost network, for Gephi."""
    from streams.network_export import co_repost_network, write_network
    from streams.readers.dump import open_dump
    from turfwatch.assembly.networks import found_network

    if window is None:
        graph = found_network(paths, pairs, audiences, err.print)
    else:
        with open_dump(paths, reading.options()) as dump:
            graph = co_repost_network(dump.cascades(), window, weight)
        if dump.rejected:
            err.print(f"Records skipped: {dump.rejected:,}. `turfwatch scan` lists them.")
    write_network(graph, out)
    if window is None and not graph:
        err.print("Nothing was strong enough to draw. near_misses.jsonl and partners.jsonl hold what came closest.")
    terminal.print(f"Accounts: {len(graph):,}. Edges: {graph.number_of_edges():,}. Written to {out}")
