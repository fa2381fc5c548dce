"""`turfwatch train`"""

import typer

from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import out, plain, showing_steps
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.virtual_node import FolderSettings, KnowledgeSettings, VirtualNodeSettings

command = typer.Typer(no_args_is_help=True, help="Train a judge on a library's labelled examples.")


@command.command("virtual-node")
@with_settings
def virtual_node(
    folder: FolderSettings, training: VirtualNodeSettings, knowledge: KnowledgeSettings, llm: LlmSettings
) -> None:
    """Score the library's subchains with the LLM and fit the graph network. Run it again to resume."""
    from turfwatch.assembly.virtual_node import train_library

    model = llm.patient()
    with showing_steps() as progress:
        manifest = train_library(folder.library, model, training, knowledge.knowledge, progress)
    shape, linking, calls = manifest.shape, manifest.linking, model.budget.usage.calls
    out.print(
        f"Trained on {len(manifest.cascades):,} cascades with {calls:,} new LLM calls: {shape.backbone} of "
        f"width {shape.hidden}, link threshold {linking.threshold}, floor {linking.floor}."
    )
    out.print(f"Validation loss {manifest.validation_loss:.3f}; a coin's is 0.693.")
    out.print(plain(f"Use it with --judge virtual-node --library {folder.library} --llm {manifest.llm}"))
