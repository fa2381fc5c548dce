"""`turfwatch notes`"""

from typing import Annotated

import typer

from index.library.knowledge import KnowledgeBase, open_knowledge
from index.library.store import Store
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import out, plain
from turfwatch.settings.virtual_node import FolderSettings, KnowledgeSettings

command = typer.Typer(no_args_is_help=True, help="Fact checks and other notes that the virtual-node judge's LLM reads.")


def _open(folder: FolderSettings, settings: KnowledgeSettings) -> KnowledgeBase:
    Store(folder.library).about()  # A mistyped folder must not quietly take a note that no judge will read.
    return open_knowledge(folder.library, settings.knowledge)


@command.command()
@with_settings
def add(
    text: Annotated[str, typer.Argument(help="What you know, such as the finding of a fact check.")],
    folder: FolderSettings,
    knowledge: KnowledgeSettings,
    cascade: Annotated[str | None, typer.Option(metavar="ID", help="It applies to this cascade.")] = None,
    about: Annotated[str, typer.Option(metavar="TERM,...", help="It applies to posts that hold all of these.")] = "",
) -> None:
    """Add a note and print its id. Running judges use it from their next verdict."""
    out.print(_open(folder, knowledge).add_note(text, cascade, about.split(",")).id)


@command.command("list")
@with_settings
def list_(folder: FolderSettings, knowledge: KnowledgeSettings) -> None:
    """List the notes, the newest first."""
    for note in _open(folder, knowledge).notes():
        scope = f"cascade {note.cascade}" if note.cascade else f"about {', '.join(note.terms)}"
        out.print(plain(f"{note.id} [{scope}] {note.text}"))


@command.command()
@with_settings
def remove(
    note: Annotated[str, typer.Argument(help="The note's id.")], folder: FolderSettings, knowledge: KnowledgeSettings
) -> None:
    """Remove a note."""
    _open(folder, knowledge).remove_note(note)
