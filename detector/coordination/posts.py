"""What the third stage knows of a post that several accounts share, or of a copy of a text that an alert may quote."""

from typing import Self

import msgspec

from detector.coordination.actions import Action
from detector.coordination.timelines import shared_tags
from detector.flow.table import Table


class SharedPost(msgspec.Struct, frozen=True, gc=False, array_like=True):
    time: float  # 0 if it is known only from a repost.
    source: str | None
    tags: tuple[str, ...]
    words: bytes | None  # In UTF-8, since one emoji makes a string take four bytes a letter.

    @classmethod
    def of(cls, action: Action) -> Self:
        return cls(
            action.time, action.source, shared_tags(action.tags), action.words.encode() if action.words else None
        )


SharedPosts = Table[SharedPost]  # By id.
