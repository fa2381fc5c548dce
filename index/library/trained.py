"""A trained virtual-node model in a library's folder, and its training's checkpoints. Importing this loads torch."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

import msgspec

from detector.errors import TurfwatchError
from detector.judges.virtual_node import prompts
from detector.judges.virtual_node.fit import Fit, LabelledGraph, fit, validation_loss
from detector.judges.virtual_node.graphs import Shape
from detector.judges.virtual_node.manifest import FOLDER, FORMAT, MANIFEST, RETRAIN, WEIGHTS, Manifest
from detector.judges.virtual_node.model import Model, digest, pack, unpack
from detector.judges.virtual_node.trainer import Fitter
from detector.records.base import encode
from index.files import write_whole


class _Versions(msgspec.Struct):
    format: int
    prompts: int = 0


def save_model(model: Model, library: Path) -> None:
    write_whole(library / FOLDER / WEIGHTS, pack(model.network))
    manifest = msgspec.json.encode(model.manifest, order="deterministic")
    write_whole(library / FOLDER / MANIFEST, msgspec.json.format(manifest))


def load_model(library: Path) -> Model:
    manifest, path = _read_manifest(library), library / FOLDER / WEIGHTS
    mismatch = TurfwatchError(f"{path} does not hold the weights that its manifest describes: {RETRAIN}")
    if not path.exists() or digest(raw := path.read_bytes()) != manifest.weights:
        raise mismatch
    try:
        return Model(manifest, unpack(raw, manifest.shape))
    except RuntimeError:
        raise mismatch from None


def _read_manifest(library: Path) -> Manifest:
    if not (path := library / FOLDER / MANIFEST).exists():
        raise TurfwatchError(f"the library in {library} has no virtual-node model: {RETRAIN} with --library {library}")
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


def checkpointed(folder: Path) -> Fitter:
    """Keeps each finished network in `folder`, so that an interrupted training resumes."""

    def fit_once(examples: Sequence[LabelledGraph], shape: Shape, seed: int) -> Fit:
        name = blake2b(encode((shape, seed)), digest_size=12)
        for cascade, suspect, graph in examples:
            name.update(encode((cascade, suspect, graph.parents.tolist(), graph.links)) + graph.vectors.tobytes())
        path = folder / f"{name.hexdigest()}.safetensors"
        if not path.exists():
            write_whole(path, pack(fit(examples, shape, seed).network))
        network = unpack(path.read_bytes(), shape)
        return Fit(network, validation_loss(network, examples, seed))

    return fit_once
