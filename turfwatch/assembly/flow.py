"""Turns settings into the options of the flow. Every command that runs it, or a part of it, comes through here."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from detector.flow.topology import CLAIMS, EXAMINE, GROW, JUDGE, STEPS, FlowOptions, Step
from detector.judges.none import NoJudge
from detector.records.base import stable_id
from turfwatch.assembly.inputs import describe
from turfwatch.settings.base import Settings
from turfwatch.settings.claims import ClaimsSettings
from turfwatch.settings.coordination import CoordinationSettings
from turfwatch.settings.growth import GrowthSettings
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.llm import LlmSettings


@dataclass
class FlowSettings:
    growth: GrowthSettings
    judging: JudgingSettings
    llm: LlmSettings
    coordination: CoordinationSettings
    claims: ClaimsSettings

    def __post_init__(self) -> None:
        self.claims = self.claims.beside(self.judging.judge)

    @classmethod
    def load(cls, given: dict[str, Any], config: Path | None = None) -> Self:
        groups: list[Any] = [field.type for field in fields(cls)]
        return cls(*(group.load(given, config) for group in groups))

    @classmethod
    def for_claims(cls, listed: dict[str, Any]) -> Self:
        """From a run's own `listed` settings. Its folder may have been sent elsewhere, without the files they name."""
        checks = listed.get("factchecks") if Path(listed.get("factchecks") or "").is_dir() else None
        return cls.load(listed | {"allow": None, "follows": None, "factchecks": checks})

    def listed(self, absolute: bool = False) -> dict[str, Any]:
        """With `absolute`, they can be used again from any folder."""
        groups = (getattr(self, field.name) for field in fields(self))
        listed = {name: value for group in groups for name, value in group.model_dump(mode="json").items()}
        paths = _paths(self.claims) if absolute else {}
        paths |= {"library": self.judging.library} if self.judging.library else {}
        return listed | {name: str(path.resolve()) for name, path in paths.items()}

    def flow_digest(self) -> str:
        """Of all that the saved state depends on. The claims step follows changes to its sentences by itself."""
        claims = self.claims.model_dump(mode="json", exclude={"topics", "track"})
        return stable_id(_by_content(self.growth), _by_content(self.coordination), claims, self.llm.llm)

    def judge_digest(self) -> str:
        """Of all that a verdict depends on, besides its snapshot."""
        from index.library.store import Store

        library = self.judging.library and Store(self.judging.library).about()
        return stable_id(_by_content(self.judging) | {"library": library}, self.llm.llm)

    def options(self, steps: Collection[Step] = STEPS, trees: bool = False, retry_seconds: float = 0) -> FlowOptions:
        """Loads only what these steps need, so that a grow worker never loads a model."""
        from streams.readers.tables.pairs import read_follows
        from turfwatch.assembly.claims import open_claims
        from turfwatch.assembly.judges import open_judge

        growth = self.growth
        options = FlowOptions(
            windows=growth.windows(),
            follows=read_follows(growth.follows) if growth.follows and GROW in steps else {},
            keep_trees=trees,
            coordination=self.coordination.options() if EXAMINE in steps else None,
            claims=open_claims(self.claims, self.llm, growth.min_size) if CLAIMS in steps else None,
            judge=open_judge(self.judging, self.llm) if JUDGE in steps else NoJudge(),
            retry_seconds=retry_seconds,
        )
        if JUDGE not in steps or self.judging.decides_nothing:
            return options
        from index.encoder import remember_vector

        return replace(options, remember_vector=remember_vector)


def _paths(group: Settings) -> dict[str, Path]:
    """The settings that name a file or a folder. `--topics` does so unless it names a built-in list."""
    named = {name: value for name, value in group if isinstance(value, Path)}
    topics = group.topics_file if isinstance(group, ClaimsSettings) else None
    return named | ({"topics": topics} if topics else {})


def _by_content(group: Settings) -> dict[str, Any]:
    """A file counts by what it holds, and not by its name."""
    digests = {name: describe(path).sha256 for name, path in _paths(group).items() if path.is_file()}
    return group.model_dump(mode="json") | digests
