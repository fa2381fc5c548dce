"""How posts are joined into claims, and the fact checks that claims are compared with."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from detector.claims.records import HIGH_PRIORITY
from detector.claims.spaces import Space
from turfwatch.settings.base import Settings


class MatchingSettings(Settings):
    claims_encoder: Literal["auto", "english", "multilingual"] = Field(
        "auto", description="auto picks one for each post's language; multilingual compares across languages."
    )

    def space(self) -> Space | None:
        return None if self.claims_encoder == "auto" else Space(self.claims_encoder)


class ClaimsSettings(MatchingSettings, Settings):
    claims: bool | None = Field(
        None,
        description="Join posts into claims. With --judge none, off unless given --topics, --track or --factchecks.",
    )
    topics: str = Field("election", description="What to watch for: election, none, or a file of sentences.")
    track: Path | None = Field(None, description="A file of sentences, one a line. Each is followed as a claim.")
    factchecks: Path | None = Field(None, description="A folder made by `factchecks add` or `factchecks download`.")
    high_priority: float = Field(HIGH_PRIORITY, ge=0, le=100, description="Announce claims of this priority and above.")

    @property
    def topics_file(self) -> Path | None:
        """None if `topics` names a built-in list."""
        return None if self.topics in ("election", "none") else Path(self.topics)

    def beside(self, judge: str) -> Self:
        """With `claims` settled. `--judge none` alone asks for a run that loads no model."""
        asked = self.track or self.factchecks or self.topics_file
        return self if self.claims is not None else self.model_copy(update={"claims": bool(judge != "none" or asked)})


class FactChecksSettings(Settings):
    factchecks: Path = Field(description="The folder that holds the fact checks.")
