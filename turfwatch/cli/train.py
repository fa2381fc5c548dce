"""`turfwatch train`"""

from typing import TYPE_CHECKING

import typer
from rich.progress import Progress, TaskID

from turfwatch.cli.flags import with_settings
from turfwatch.cli.terminal import err, out, plain, progress_bars
from turfwatch.settings.llm import LlmSettings
from turfwatch.settings.virtual_node import FolderSettings, KnowledgeSettings, VirtualNodeSettings

if TYPE_CHECKING:
    from detector.virtual_node.manifest import Manifest

command = typer.Typer(no_args_is_help=True, help="Train a judge on a library's labelled examples.")


class _Steps:
    """Bars on a terminal; in a log, a line at each tenth of a step."""

    def __init__(self, bars: Progress) -> None:
        self._bars = bars
        self._tasks: dict[str, TaskID] = {}
        self._logged: tuple[str, int] | None = None

    def __call__(self, step: str, done: int, total: int) -> None:
        if step not in self._tasks:
            self._tasks[step] = self._bars.add_task(step, total=total)
        self._bars.update(self._tasks[step], completed=done)
        if self._bars.disable and self._logged != (tenth := (step, 10 * done // total)):
            self._logged = tenth
            err.print(f"{step}: {done} of {total}")


@command.command("virtual-node")
@with_settings
def virtual_node(
    folder: FolderSettings, training: VirtualNodeSettings, knowledge: KnowledgeSettings, llm: LlmSettings
) -> None:
    """Score the library's subchains with the LLM and fit the graph network. Run it again to resume."""
    from detector.judges.budget import BudgetedLlm
    from turfwatch.virtual_node import train_library

    model = BudgetedLlm(llm.open(), llm.budget(), patient=True)
    with progress_bars() as bars:
        manifest = train_library(folder.library, model, training, knowledge.knowledge, _Steps(bars))
    out.print(_summary(manifest, model.budget.usage.calls), soft_wrap=True)
    out.print(
        plain(f"Use it with --judge virtual-node --library {folder.library} --llm {manifest.llm}"), soft_wrap=True
    )


def _summary(manifest: "Manifest", calls: int) -> str:
    return (
        f"Trained on {len(manifest.cascades):,} cascades with {calls:,} new LLM calls: {manifest.shape.backbone} of "
        f"width {manifest.shape.hidden}, link threshold {manifest.linking.threshold}, floor {manifest.linking.floor}.\n"
        f"Validation loss {manifest.validation_loss:.3f}; a coin's is 0.693."
    )
