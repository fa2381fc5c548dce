"""`turfwatch library`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detector.errors import TurfwatchError
from detector.records.examples import Labelled
from detector.records.verdicts import Label
from index.library.store import Store
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import err, plain, showing_steps
from turfwatch.commands.terminal import out as terminal
from turfwatch.settings.library import EncoderSettings
from turfwatch.settings.readers import ReadingSettings
from turfwatch.settings.virtual_node import FolderSettings

if TYPE_CHECKING:
    from index.library.library import Library
    from turfwatch.assembly.libraries import Examples

command = typer.Typer(no_args_is_help=True, help="Make and change the labelled examples that judges learn from.")

Paths = Annotated[list[Path], typer.Argument(help="Labelled cascades: a research data set, or dumps.")]
Labels = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of cascade,label.")]
Follows = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of follower, followed.")]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="The folder. A library that is there is replaced, but for analysts' labels.")
]
Without = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Leave out the cascades of this dump, such as one you will judge. Repeatable."),
]


@command.command()
@with_settings
def build(
    paths: Paths,
    out: Out,
    encoding: EncoderSettings,
    reading: ReadingSettings,
    labels: Labels = None,
    follows: Follows = None,
    without: Without = None,
) -> None:
    """Embed labelled cascades, and fit the quick judge on them."""
    from turfwatch.assembly.libraries import build_library, read_examples

    _check_folder(out)
    with showing_steps() as progress:
        cascades = _noted(read_examples(paths, reading.options(), progress, labels, follows, without or ()))
        library = build_library(cascades, out, encoding, progress)
    _describe(library, out)


@command.command()
@with_settings
def pheme(
    out: Out,
    encoding: EncoderSettings,
    without: Without = None,
    url: Annotated[str | None, typer.Option(help="A mirror of the archive.")] = None,
) -> None:
    """Download PHEME, 5,802 threads that journalists labelled rumour or not, and build a first library from it."""
    from index.library.pheme import CREDIT
    from turfwatch.assembly.libraries import build_library, download_pheme

    _check_folder(out)
    terminal.print(CREDIT)
    with showing_steps() as progress:
        library = build_library(_noted(download_pheme(url, progress, without or ())), out, encoding, progress)
    _describe(library, out)


@command.command()
@with_settings
def add(
    paths: Paths, folder: FolderSettings, reading: ReadingSettings, labels: Labels = None, follows: Follows = None
) -> None:
    """Add cascades or change their labels. Running judges take it up without a restart."""
    from index.library.library import Library
    from turfwatch.assembly.libraries import read_examples

    library = Library.open(folder.library)
    before = len(library)
    with showing_steps() as progress:
        cascades = _noted(read_examples(paths, reading.options(), progress, labels, follows))
        progress("Embedding and fitting", 0, None)
        library.add(cascades)
    terminal.print(f"Added {len(library) - before:,}; {before + len(cascades) - len(library):,} were there already.")
    _describe(library, folder.library)


@command.command()
@with_settings
def remove(ids: Annotated[list[str], typer.Argument(help="The ids of cascades.")], folder: FolderSettings) -> None:
    """Take cascades out, with their text. Running judges take it up without a restart."""
    from index.library.library import Library

    library = Library.open(folder.library)
    if unknown := set(ids) - {cascade.id for cascade in library.labelled}:
        raise TurfwatchError(f"the library has no cascade {min(unknown)!r}, so nothing was removed")
    library.remove(ids)
    terminal.print(f"Removed {len(set(ids)):,}.")
    _describe(library, folder.library)


def _check_folder(folder: Path) -> None:
    """Before minutes of work, not after."""
    if folder.exists() and not folder.is_dir():
        raise TurfwatchError(f"--out: {folder} is a file, and a library is a folder")
    Store(folder).to_keep()


def _noted(examples: "Examples") -> list[Labelled]:
    for note in examples.notes:
        err.print(plain(note))
    return examples.cascades


def _describe(library: "Library", folder: Path) -> None:
    counts = Counter(cascade.label for cascade in library.labelled)
    versions = library.versions
    summary = (
        f"{folder}: {len(library):,} examples, {counts[Label.SUSPECT]:,} suspect and {counts[Label.ORGANIC]:,} "
        f"organic. Version {versions['library']}, encoder {versions['encoder']}."
    )
    terminal.print(plain(summary))
    terminal.print(library.quick.standing)
