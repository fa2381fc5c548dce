"""Where the console listens, what it keeps, and whom it tells."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AnyHttpUrl,
    Field,
    Secret,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from detector.errors import TurfwatchError
from turfwatch.settings.base import AnyCase, PositiveSeconds, Settings, as_typed

SHORTEST_TOKEN = 16


class ConsoleSettings(Settings):
    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs TURFWATCH_TOKEN.")
    port: int = Field(8000, ge=0, le=65_535, description="0 takes any that is free.")
    token: SecretStr | None = Field(
        None, exclude=True, description="The secret that analysts and programs sign in with."
    )
    store: Path | None = Field(None, description="The file that keeps decisions. By default console.sqlite in FOLDER.")
    # The judges' setting, under the same name, so that one settings file sends labels where they are read.
    library: Path | None = Field(
        None, description="Put labels in this library. By default, the one FOLDER was judged by."
    )
    retention: PositiveSeconds | None = Field(
        None,
        description="On the topics, drop events and results this long after they arrived (by default 30d). On a "
        "folder, only take cases off the lists. What an analyst acted on stays.",
    )
    sign_in_for: PositiveSeconds = as_typed("12h", description="How long a sign-in with the token lasts.")
    webhook_url: Secret[AnyHttpUrl] | None = Field(
        None, exclude=True, description="Where to announce new incidents and claims."
    )
    webhook_format: Annotated[Literal["generic", "slack"], AnyCase] = Field(
        "generic", description="generic or slack. The address comes from TURFWATCH_WEBHOOK_URL."
    )
    webhook_gap: PositiveSeconds = as_typed("10s", description="The least time between two messages.")
    public_url: AnyHttpUrl | None = Field(None, description="The console's address in the webhook's links.")

    @field_validator("token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if len(text) < SHORTEST_TOKEN or not (text.isascii() and text.isprintable()):
            raise TurfwatchError(f"TURFWATCH_TOKEN must be at least {SHORTEST_TOKEN} ASCII characters")
        return SecretStr(text)

    @field_validator("webhook_url", mode="wrap")
    @classmethod
    def _an_address(cls, given: object, check: ValidatorFunctionWrapHandler) -> object:
        try:
            return check(given)
        except ValidationError:
            raise TurfwatchError("TURFWATCH_WEBHOOK_URL must be an http or https address") from None
