"""What a user can say about a dump that its content does not, and the limits on what is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from enum import StrEnum

from detector.events import Event

COLUMN_FIELDS = (*Event.__struct_fields__, "repost_of", "reply_to", "quote_of")  # What a column can be mapped to.

MIB = 2**20
MAX_RECORD_BYTES = 32 * MIB  # One line or one JSON document. A page of 500 tweets is about 3 MiB.
MAX_WRAPPERS = 4  # Layers of compression and archives around a file. A .tar.xz is two.
MAX_EXPANSION = 500  # Bytes unpacked for each byte read. Tweets shrink 10 to 30 times.
FREE_EXPANSION_BYTES = 64 * MIB  # An input may unpack to this much, however small it is.
MAX_OPENING_REJECTS = 1000  # A file that opens with this many bad records is given up.


class Format(StrEnum):
    AUTO = "auto"
    EVENTS = "events"
    TWITTER_V1 = "twitter-v1"
    TWITTER_V2 = "twitter-v2"
    ZEESCHUIMER = "zeeschuimer"
    JETSTREAM = "jetstream"
    TABLE = "table"
    PHEME = "pheme"
    TWITTER15 = "twitter15"
    WEIBO = "weibo"
    FAKENEWSNET = "fakenewsnet"
    TREES = "trees"


class DateOrder(StrEnum):
    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


@dataclass(frozen=True)
class ReadOptions:
    format: Format = Format.AUTO
    columns: Mapping[str, str] = field(default_factory=dict)  # Our field, to the table's column.
    date_order: DateOrder | None = None
    timezone: tzinfo = UTC  # Of times that name none.
