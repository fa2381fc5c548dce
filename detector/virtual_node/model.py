"""A trained network with its manifest, on disk and off it."""

from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import msgspec
import safetensors.torch

from detector.errors import TurfwatchError
from detector.virtual_node.graphs import Shape
from detector.virtual_node.manifest import FOLDER, MANIFEST, RETRAIN, WEIGHTS, Manifest, read_manifest
from detector.virtual_node.network import Network


def pack(network: Network) -> bytes:
    return safetensors.torch.save(network.state_dict())


def unpack(raw: bytes, shape: Shape) -> Network:
    state = safetensors.torch.load(raw)
    network = Network(len(state["centre"]), shape)
    network.load_state_dict(state)
    return network


def digest(raw: bytes) -> str:
    return blake2b(raw, digest_size=12).hexdigest()


def write_whole(path: Path, raw: bytes) -> None:
    """A reader sees the old file or the new one, even if the writer is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_bytes(raw)
    draft.replace(path)


class Model(NamedTuple):
    manifest: Manifest
    network: Network

    def save(self, library: Path) -> None:
        write_whole(library / FOLDER / WEIGHTS, pack(self.network))
        manifest = msgspec.json.encode(self.manifest, order="deterministic")
        write_whole(library / FOLDER / MANIFEST, msgspec.json.format(manifest))

    @classmethod
    def load(cls, library: Path) -> "Model":
        manifest, path = read_manifest(library), library / FOLDER / WEIGHTS
        mismatch = TurfwatchError(f"{path} does not hold the weights that its manifest describes: {RETRAIN}")
        if not path.exists() or digest(raw := path.read_bytes()) != manifest.weights:
            raise mismatch
        try:
            return cls(manifest, unpack(raw, manifest.shape))
        except RuntimeError:
            raise mismatch from None
