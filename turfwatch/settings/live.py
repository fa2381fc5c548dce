"""What `watch` follows, and where it keeps what it sees."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AnyHttpUrl, Field, FilePath, PositiveInt, SecretStr, WebsocketUrl, model_validator

from turfwatch.settings.base import AnyCase, CommaList, PositiveSeconds, Settings, as_typed, in_the_clear

if TYPE_CHECKING:
    from streams.live.journal import Journal
    from streams.sources.feed import Source
    from streams.sources.terms import WatchList


class LiveSettings(Settings):
    source: Annotated[Literal["bluesky", "x"], AnyCase] = Field(
        "bluesky", description="bluesky, which needs no key, or x."
    )
    terms_file: FilePath | None = Field(None, description="More terms, one a line. Changes apply without a restart.")
    record: Path | None = Field(None, description="Append the events to this file, for scan and replay.")
    silence: PositiveSeconds = as_typed("30s", description="Reconnect after this long without a frame.")
    jetstream_url: Annotated[tuple[WebsocketUrl, ...], CommaList, Field(min_length=1)] = as_typed(
        "wss://jetstream.us-east.bsky.network, wss://jetstream.us-west.bsky.network",
        description="Jetstream hosts, tried in turn. One that ends in /subscribe is v1.",
    )
    bluesky_url: AnyHttpUrl = as_typed(
        "https://public.api.bsky.app", description="For older posts and follower counts."
    )
    # Bluesky publishes no limit. A watch needs about 7 calls a second, and 17 at four times the usual volume.
    bluesky_calls: float = Field(25, gt=0, description="The most calls a second to Bluesky's API. Each names 25 items.")
    backfill_calls: int = Field(
        120, ge=0, description="API calls a minute for the earlier reposts of older posts, one each. 0 fetches none."
    )
    x_url: AnyHttpUrl = as_typed("https://api.x.com", description="The token comes from TURFWATCH_X_BEARER_TOKEN.")
    x_bearer_token: SecretStr | None = Field(None, exclude=True, description="The bearer token of your X app.")
    max_posts: PositiveInt | None = Field(
        None, description="X charges by the post: stop at this many, counted over every run with the same --out."
    )
    max_dollars: float | None = Field(
        None, ge=0.01, description="X charges for users too: stop at this cost of posts and users, counted likewise."
    )
    x_users: bool = Field(True, description="Ask X for handles and follower counts. A user costs as much as two posts.")
    x_take_over: bool = Field(False, description="Remove the stream rules that another watch has left at X.")

    @model_validator(mode="after")
    def _ready_for_x(self) -> Self:
        if self.source != "x":
            if self.max_posts or self.max_dollars:
                raise ValueError("--max-posts and --max-dollars cap what X charges for; they need --source x")
            return self
        if not (self.max_posts or self.max_dollars):
            raise ValueError("X charges for every post and user, so --source x needs a cap, such as --max-dollars 50")
        if not self.token or not (self.token.isascii() and self.token.isprintable()):
            raise ValueError("--source x needs a bearer token in TURFWATCH_X_BEARER_TOKEN")
        if in_the_clear(self.x_url):
            raise ValueError("--x-url must be https, or the token would travel in the clear")
        return self

    @property
    def token(self) -> str:
        return self.x_bearer_token.get_secret_value().strip() if self.x_bearer_token else ""

    def open(self, watch_list: "WatchList", journal: "Journal") -> "Source":
        from streams.sources.bluesky.source import Bluesky
        from streams.sources.x.bill import Bill
        from streams.sources.x.source import XStream

        if self.source == "x":
            url, bill = str(self.x_url), Bill(journal, self.max_posts, self.max_dollars)
            return XStream(url, self.token, bill, watch_list, journal, self.silence, self.x_users, self.x_take_over)
        urls = tuple(map(str, self.jetstream_url))
        limits = self.silence, self.backfill_calls, self.bluesky_calls
        return Bluesky(urls, str(self.bluesky_url), watch_list, journal, *limits)


class RetentionSettings(Settings):
    retention: PositiveSeconds | None = Field(
        None,
        description="Drop events and results this long after they arrived, unless an analyst acted on them. "
        "By default they stay. They go from the store and from the files.",
    )
