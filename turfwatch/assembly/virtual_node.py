"""Trains and opens the virtual-node judge from settings. Importing this loads torch."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from detector.judges.llm.protocol import Llm
from detector.judges.virtual_node.graphs import Backbone
from detector.judges.virtual_node.judge import VirtualNode
from detector.judges.virtual_node.manifest import FOLDER, Manifest
from detector.judges.virtual_node.model import Model
from detector.judges.virtual_node.subchains import Caps, SubchainScorer
from detector.judges.virtual_node.trainer import Progress, Recipe, train
from detector.records.examples import Encoder, Labelled
from index.encoder import VECTOR_CACHE, SentenceEncoder
from index.library.knowledge import KnowledgeBase, open_knowledge
from index.library.library import Library
from index.library.trained import checkpointed, load_model, save_model
from turfwatch.settings.virtual_node import VirtualNodeSettings


def fit_virtual_node(
    labelled: Sequence[Labelled],
    llm: Llm,
    encoder: Encoder,
    settings: VirtualNodeSettings,
    knowledge: KnowledgeBase,
    threshold: float = 0.5,
) -> VirtualNode:
    """A judge trained in memory. Folds that share one knowledge base pay for each subchain once."""
    encoder = SentenceEncoder(settings.node_encoder, VECTOR_CACHE) if settings.node_encoder else encoder
    scorer = SubchainScorer(llm, knowledge, _caps(settings))
    model = train(labelled, scorer, encoder, _recipe(settings), held_out=False)
    return VirtualNode(model, llm, encoder, knowledge, threshold)


def train_library(
    folder: Path, llm: Llm, settings: VirtualNodeSettings, knowledge: Path | None, progress: Progress
) -> Manifest:
    """Train on a library's examples, and keep the model in its folder."""
    library, checkpoints = Library.open(folder), folder / FOLDER / "checkpoints"
    encoder = SentenceEncoder(settings.node_encoder or library.encoder.name, VECTOR_CACHE)
    scorer = SubchainScorer(llm, open_knowledge(folder, knowledge), _caps(settings))
    fitter = checkpointed(checkpoints)
    manifest, network = train(
        library.labelled, scorer, encoder, _recipe(settings), held_out=True, fitter=fitter, progress=progress
    )
    model = Model(replace(manifest, library=library.versions), network)
    save_model(model, folder)
    shutil.rmtree(checkpoints)
    return model.manifest


def open_virtual_node(
    folder: Path, library: Library, llm: Llm, threshold: float = 0.5, knowledge: Path | None = None
) -> VirtualNode:
    """The model that was trained in `folder`, from which `library` was opened."""
    model = load_model(folder)
    shared = model.manifest.encoder == model.manifest.library.get("encoder")
    encoder = library.encoder if shared else SentenceEncoder(model.manifest.encoder)
    return VirtualNode(model, llm, encoder, open_knowledge(folder, knowledge), threshold)


def _caps(settings: VirtualNodeSettings) -> Caps:
    return Caps(
        subchains=settings.max_subchains, reply_chars=settings.reply_chars, background_tokens=settings.background_tokens
    )


def _recipe(settings: VirtualNodeSettings) -> Recipe:
    return Recipe(
        backbone=Backbone(settings.backbone),
        threshold=settings.link_threshold,
        floor=settings.link_floor,
        seed=settings.training_seed,
    )
