"""How to reach Kafka, and where a long-running command serves its metrics."""

import os
import re
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    FilePath,
    PositiveInt,
    SecretStr,
    model_validator,
)

from detector.errors import TurfwatchError
from turfwatch.settings.base import CommaList, Seconds, Settings, as_typed, in_the_clear

if TYPE_CHECKING:
    from streams.kafka.cluster import Cluster


def _address(text: str) -> str:
    match = re.fullmatch(r"(?:(?i:kafka|plaintext)://)?(([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5}))", text)
    if not match or not 0 < int(match[3]) < 65_536:
        raise ValueError(f"{text!r} is not a HOST:PORT such as localhost:9092")
    return match[1]


def _topic_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}", text, re.ASCII):
        raise ValueError(f"{text!r} cannot name a topic: use up to 200 letters, digits, dots, dashes and underscores")
    return text


TopicName = Annotated[str, AfterValidator(_topic_name)]
Mechanism = Annotated[
    Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"], BeforeValidator(lambda v: str(v).upper())
]


class KafkaSettings(Settings):
    broker: Annotated[tuple[Annotated[str, AfterValidator(_address)], ...], CommaList] = Field(
        default=(), description="HOST:PORT of a Kafka broker, or several with commas."
    )
    prefix: TopicName = Field("turfwatch", description="Begins the name of every topic and consumer group.")
    partitions: PositiveInt = Field(8, description="Of the topics that it creates: the most workers a role can use.")
    replication: PositiveInt | None = Field(
        None, description="Copies of the topics that it creates. By default 3, or as many as there are brokers."
    )
    tls: bool = Field(False, description="Reach the brokers over TLS. Any --tls-* file turns it on.")
    tls_ca: FilePath | None = Field(None, description="Trust this PEM file rather than the system's authorities.")
    tls_cert: FilePath | None = Field(None, description="A client certificate, in PEM.")
    tls_key: FilePath | None = Field(None, description="Its private key, if that is in a file of its own.")
    sasl: Mechanism | None = Field(None, description="PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.")
    sasl_username: str | None = Field(None, description="The password comes from TURFWATCH_SASL_PASSWORD.")
    sasl_password: SecretStr | None = Field(None, exclude=True)
    sasl_token_url: AnyHttpUrl | None = Field(
        None, description="For OAUTHBEARER: where the username and password, as client id and secret, get a token."
    )
    sasl_scope: str | None = Field(None, description="The scope to ask for there.")
    sasl_token_file: FilePath | None = Field(None, description="For OAUTHBEARER: a file that holds a fresh token.")
    sasl_extensions: Annotated[tuple[Annotated[str, Field(pattern=r"^[A-Za-z]+=[ -~]+$")], ...], CommaList] = Field(
        default=(), description="For OAUTHBEARER: NAME=VALUE pairs, such as Confluent's logicalCluster."
    )

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.sasl == "OAUTHBEARER") != bool(self.sasl_token_url or self.sasl_token_file):
            raise ValueError("--sasl OAUTHBEARER goes with --sasl-token-url or --sasl-token-file")
        if self.sasl_token_url and in_the_clear(self.sasl_token_url):
            raise ValueError("--sasl-token-url must be https, or the secret would travel in the clear")
        complete = self.sasl_token_file or (self.sasl and self.sasl_username and self.sasl_password)
        if (self.sasl or self.sasl_username) and not complete:
            raise ValueError("SASL needs all of --sasl, --sasl-username and TURFWATCH_SASL_PASSWORD")
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        return self

    def cluster(self) -> "Cluster":
        from streams.kafka.cluster import Cluster
        from streams.kafka.oauth import Tokens

        if not self.broker:
            raise TurfwatchError("--broker is needed, such as --broker localhost:9092")
        password = self.sasl_password.get_secret_value() if self.sasl_password else None
        context = self._tls_context() if self.tls or self.tls_ca or self.tls_cert else None
        tokens = None
        if self.sasl == "OAUTHBEARER":
            url = self.sasl_token_url and str(self.sasl_token_url)
            extensions = dict(pair.split("=", 1) for pair in self.sasl_extensions)
            tokens = Tokens(self.sasl_token_file, url, self.sasl_username, password, self.sasl_scope, extensions)
        return Cluster(
            self.broker,
            self.prefix,
            self.partitions,
            self.replication,
            context,
            self.sasl,
            self.sasl_username,
            password,
            tokens,
        )

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key)
        except ssl.SSLError as error:
            raise TurfwatchError(f"a --tls-* file is not the PEM that it should be: {error}") from None
        return context


class MetricsSettings(Settings):
    metrics_port: Annotated[int, Field(ge=1, le=65_535)] | None = Field(
        None, description="Serve /metrics on this port; a worker serves /healthz and /readyz too."
    )
    metrics_host: str = Field("127.0.0.1", description="The address to serve them on.")
    metrics_tags: Annotated[tuple[str, ...], CommaList] = Field(
        default=(), description="Count alerts under each of these hashtags."
    )

    @property
    def address(self) -> tuple[str, int] | None:
        return (self.metrics_host, self.metrics_port) if self.metrics_port else None


class WorkerSettings(Settings):
    raw_topic: TopicName | None = Field(None, description="For ingest: your own topic of platform JSON.")
    state_dir: Path | None = Field(
        None, description="Keep the working copy of the state here. By default ~/.local/state/turfwatch."
    )

    def state_folder(self) -> Path:
        if self.state_dir:
            return self.state_dir
        with suppress(OSError, RuntimeError):  # A container may have no home, or none that can be written to.
            folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "turfwatch")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
        return Path(tempfile.mkdtemp(prefix="turfwatch-state-"))


class RetrySettings(Settings):
    llm_retry: Annotated[Seconds, Field(ge=0)] = as_typed(
        "1h", description="How long to keep trying a snapshot that the LLM failed on."
    )
