"""How the virtual-node judge is trained, and where it keeps what it learns of posts."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from turfwatch.settings.base import AnyCase, Settings


class KnowledgeSettings(Settings):
    knowledge: Path | None = Field(
        None, description="The virtual-node judge's knowledge base, if not knowledge.sqlite in the library's folder."
    )


class FolderSettings(Settings):
    """The judges' own `library` setting, for commands that cannot do without it."""

    library: Path = Field(description="A folder made by `library build`.")


class VirtualNodeSettings(Settings):
    """A trained model records these, and is used with them."""

    backbone: Annotated[Literal["gat", "gcn", "sage"], AnyCase] = Field("gat", description="gat, gcn or sage.")
    link_threshold: float | None = Field(
        None, ge=0, le=1, description="A node above this probability links. By default, chosen on validation data."
    )
    link_floor: float = Field(0.2, ge=0, le=1, description="The least share of nodes that link; the top ones fill it.")
    node_encoder: str | None = Field(
        None, description="For node vectors, if not the library's. The paper's: cls:google-bert/bert-base-uncased."
    )
    # The upper limits are within what a snapshot is sure to list.
    max_subchains: PositiveInt = Field(64, le=200, description="Read a tree up to this many nodes with words.")
    reply_chars: PositiveInt = Field(280, le=500, description="Show the LLM this much of each reply.")
    background_tokens: PositiveInt = Field(96, le=1_024, description="The length of a root post's background.")
    training_seed: int = Field(0, ge=0, lt=2**32, description="The same seed and library give the same model.")
