"""How accounts that act together are found."""

from pydantic import Field, FilePath

from detector.coordination.options import CoordinationOptions
from turfwatch.settings.base import Settings


class CoordinationSettings(Settings):
    coordination: bool = Field(True, description="Look for accounts that act together.")
    false_alarms: float = Field(0.01, gt=0, le=100, description="Groups that chance alone may raise in a week.")
    allow: FilePath | None = Field(None, description="Accounts that are never flagged: one id or @handle a line.")

    def options(self) -> CoordinationOptions | None:
        from streams.readers.accounts import read_accounts

        if not self.coordination:
            return None
        return CoordinationOptions(self.false_alarms, read_accounts(self.allow) if self.allow else frozenset())
