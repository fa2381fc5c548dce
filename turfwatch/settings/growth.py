"""When cascades are cut into snapshots."""

from typing import Annotated

from pydantic import Field, FilePath, PositiveInt

from detector.cascades.windows import Windows
from turfwatch.settings.base import CommaList, PositiveSeconds, Seconds, Settings, as_typed


class GrowthSettings(Settings):
    sizes: Annotated[tuple[PositiveInt, ...], CommaList] = as_typed(
        "10,100,1000,10000,100000", description="Judge a cascade at these sizes, root included, or 'none'."
    )
    ages: Annotated[tuple[PositiveSeconds, ...], CommaList] = as_typed(
        "10m,1h", description="Judge a cascade at these ages, or 'none'."
    )
    min_size: PositiveInt = Field(3, description="Do not judge smaller cascades.")
    idle: PositiveSeconds = as_typed("24h", description="Close a cascade after this long without an event.")
    grace: Annotated[Seconds, Field(ge=0)] = as_typed("30s", description="How long a window waits for late events.")
    reopen: Annotated[Seconds, Field(ge=0)] = as_typed(
        "7d", description="Keep a closed cascade this long, so that a later event finds it whole."
    )
    follows: FilePath | None = Field(None, description="A table of follower, followed: helps to find parents.")

    def windows(self) -> Windows:
        sizes, ages = tuple(sorted(set(self.sizes))), tuple(sorted(set(self.ages)))
        return Windows(sizes, ages, self.min_size, self.idle, self.grace, self.reopen)
