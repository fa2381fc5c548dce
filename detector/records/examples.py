"""Labelled examples, and what judges may ask of the library that holds them."""

from collections.abc import Sequence
from enum import StrEnum
from hashlib import blake2b
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.cascades.stages import Stage
from detector.records.snapshots import Snapshot
from detector.records.verdicts import Example, Label

ADDED = "(added)"  # The topic of examples that came after the library was built, and name no news event.


class Labelled(msgspec.Struct, frozen=True):
    """A cascade with a known label, cut at each stage."""

    id: str
    label: Label
    stages: dict[Stage, Snapshot]
    topic: str | None = None  # The news event that it belongs to, where its data set says.

    def example(self, stage: Stage, role: str, similarity: float) -> Example:
        snapshot = self.stages[stage]
        return Example(self.id, self.label, role, round(similarity, 4), snapshot.root.text, snapshot.size)


class Retrieval(StrEnum):
    PAIRS = "pairs"  # The n nearest, each with its own nearest opposite.
    CLASSES = "classes"  # The n nearest of each class.
    NEAREST = "nearest"  # The 2n nearest, whatever their labels.
    RANDOM = "random"  # 2n drawn with a seed from the query's cascade.


class Neighbour(msgspec.Struct, frozen=True, gc=False):
    """An example, with its snapshot at the query's stage."""

    example: Example
    snapshot: Snapshot


class Encoder(Protocol):
    name: str

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One unit vector a text."""
        ...


def vector_key(encoder: str, text: str) -> bytes:
    """Names a text's vector without holding its words."""
    return blake2b(f"{encoder}\0{text}".encode(), digest_size=16).digest()


class ExampleSource(Protocol):
    @property
    def versions(self) -> dict[str, str]:
        """Names the "library" as it stands now, and its "encoder"."""
        ...

    def retrieve(self, snapshots: Sequence[Snapshot], retrieval: Retrieval, n: int) -> list[list[Neighbour]]:
        """For each snapshot up to 2n examples at its stage: never its own cascade, and none twice."""
        ...
