"""What a trained model was trained with, kept beside its weights in the library's folder. Reading it loads no torch."""

from pathlib import Path

import msgspec

from detector.errors import TurfwatchError
from detector.virtual_node import prompts
from detector.virtual_node.graphs import Linking, Shape
from detector.virtual_node.subchains import Caps

FORMAT = 1
FOLDER = "virtual-node"
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
RETRAIN = "run `turfwatch train virtual-node`"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    prompts: int = prompts.VERSION
    llm: str
    encoder: str
    library: dict[str, str] = {}  # Its versions when the model was trained.
    weights: str  # A digest of the file.
    caps: Caps
    shape: Shape
    linking: Linking
    seed: int
    validation_loss: float
    cascades: frozenset[str]
    # By cascade: its score at close from a network that did not learn from it. Empty for a very small library.
    held_out: dict[str, float] = {}


class _Versions(msgspec.Struct):
    format: int
    prompts: int = 0


def is_trained(library: Path) -> bool:
    return (library / FOLDER / MANIFEST).exists()


def read_manifest(library: Path) -> Manifest:
    if not is_trained(library):
        raise TurfwatchError(f"the library in {library} has no virtual-node model: {RETRAIN} with --library {library}")
    path = library / FOLDER / MANIFEST
    raw = path.read_bytes()
    try:
        found = msgspec.json.decode(raw, type=_Versions)
        if found.format != FORMAT:
            raise TurfwatchError(
                f"{path} has format {found.format}; this turfwatch reads {FORMAT}: upgrade, or {RETRAIN}"
            )
        if found.prompts != prompts.VERSION:
            raise TurfwatchError(f"{path} was trained on another wording of the prompts: {RETRAIN}")
        return msgspec.json.decode(raw, type=Manifest)
    except msgspec.DecodeError as error:
        raise TurfwatchError(f"{path} is damaged ({error}): {RETRAIN}") from None
