"""How accounts that act together are found."""

from pydantic import Field, FilePath

from detector.coordination.options import CoordinationOptions
from turfwatch.settings.base import Seconds, Settings, as_typed


class CoordinationSettings(Settings):
    coordination: bool = Field(True, description="Look for accounts that act together.")
    false_alarms: float = Field(0.01, gt=0, le=100, description="Groups that chance alone may raise in a week.")
    allow: FilePath | None = Field(None, description="Accounts that are never flagged: one id or @handle a line.")
    horizon: Seconds = as_typed("90d", ge=3_600, description="How far apart a group's pushes may be.")
    max_acts: int = Field(1_000_000, ge=1_000, description="The most acts that are remembered within the horizon.")
    min_pushes: int = Field(3, ge=2, description="How often a group must have acted together to be reported.")

    def options(self) -> CoordinationOptions | None:
        from streams.readers.tables.accounts import read_accounts

        if not self.coordination:
            return None
        allowed = read_accounts(self.allow) if self.allow else frozenset()
        return CoordinationOptions(self.false_alarms, allowed, self.horizon, self.max_acts, min_pushes=self.min_pushes)
