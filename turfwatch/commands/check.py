"""`turfwatch check`"""

import asyncio
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer
from pydantic import AnyHttpUrl, Secret

from detector.errors import TurfwatchError
from turfwatch.commands.flags import with_settings
from turfwatch.commands.terminal import out, plain
from turfwatch.settings.console import ConsoleSettings
from turfwatch.settings.judges import JudgingSettings
from turfwatch.settings.kafka import KafkaSettings
from turfwatch.settings.live import LiveSettings
from turfwatch.settings.llm import LlmSettings

FRAME_WAIT_SECONDS = 10

# Says what works, or raises a `TurfwatchError` that says what to mend.
_Trial = Callable[[], str]


class Part(StrEnum):
    LLM = "llm"
    LIBRARY = "library"
    BROKER = "broker"
    FEED = "feed"
    WEBHOOK = "webhook"


class JudgeAndConsoleSettings(JudgingSettings, ConsoleSettings):
    """One group, since both have --library."""


_HOW_TO_SET = {
    Part.LLM: "No --llm is set. `turfwatch check llm` tries the default one.",
    Part.LIBRARY: "No --library is set.",
    Part.BROKER: "No --broker is set.",
    Part.FEED: "No --source or address of one is set. `turfwatch check feed` tries Bluesky.",
    Part.WEBHOOK: "No TURFWATCH_WEBHOOK_URL is set.",
}


@with_settings
def command(
    live: LiveSettings,
    kafka: KafkaSettings,
    llm: LlmSettings,
    rest: JudgeAndConsoleSettings,
    parts: Annotated[
        list[Part] | None,
        typer.Argument(
            metavar="PART", case_sensitive=False, help="llm, library, broker, feed or webhook. By default, all set."
        ),
    ] = None,
) -> None:
    """Try the LLM, library, broker, feed and webhook once, and say what works and what to mend.

    It takes the settings of the other commands, sends one prompt and one webhook message, and exits 1 if a part fails.
    """
    from turfwatch.assembly.judges import try_library, try_llm

    is_set = {
        Part.LLM: llm.model_fields_set,
        Part.LIBRARY: rest.library,
        Part.BROKER: kafka.broker,
        Part.FEED: live.model_fields_set,
        Part.WEBHOOK: rest.webhook_url,
    }
    # If none is named or set, it tries what a plain `watch` would use.
    chosen = parts or [part for part in Part if is_set[part]] or [Part.LLM, Part.FEED]
    trials: dict[Part, list[_Trial]] = {
        Part.LLM: [partial(try_llm, llm)],
        Part.LIBRARY: [partial(try_library, rest.library)] if rest.library else [],
        Part.BROKER: [lambda: asyncio.run(_try_broker(kafka))] if kafka.broker else [],
        Part.FEED: _feed_trials(live) if Part.FEED in chosen else [],
        Part.WEBHOOK: [partial(_try_webhook, rest.webhook_url, rest)] if rest.webhook_url else [],
    }
    outcomes = set()

    def say(part: Part, outcome: str, words: str) -> None:
        outcomes.add(outcome)
        out.print(f"{part:<8} {outcome:<10} {plain(words)}")

    for part in dict.fromkeys(parts or Part):
        if part is Part.LLM and not parts and not _asks_an_llm(rest, llm):
            say(part, "not tried", "With this --judge, --library and --llm-budget, no LLM is asked.")
        elif part not in chosen or not trials[part]:
            say(part, "fails" if parts else "not tried", _HOW_TO_SET[part])
        else:
            for trial in trials[part]:
                say(part, *_outcome(trial))
    if "fails" in outcomes:
        raise typer.Exit(1)


def _asks_an_llm(judging: JudgingSettings, llm: LlmSettings) -> bool:
    if judging.judge in ("quick", "none") or llm.llm_budget == 0:
        return False
    return bool(llm.model_fields_set) or not judging.decides_nothing


def _outcome(trial: _Trial) -> tuple[str, str]:
    try:
        return "works", trial()
    except (TurfwatchError, OSError) as error:
        return "fails", str(error)


def _feed_trials(live: LiveSettings) -> list[_Trial]:
    from streams.sources.trials import try_bluesky_api, try_jetstream, try_x

    def host(url: str) -> str:
        return asyncio.run(try_jetstream(url, min(live.silence, FRAME_WAIT_SECONDS)))

    if live.source == "x":
        return [lambda: asyncio.run(try_x(str(live.x_url), live.token))]
    hosts = [partial(host, str(url)) for url in live.jetstream_url]
    return [*hosts, lambda: asyncio.run(try_bluesky_api(str(live.bluesky_url)))]


async def _try_broker(kafka: KafkaSettings) -> str:
    from aiokafka.admin import NewTopic
    from aiokafka.errors import for_code

    from streams.kafka.cluster import TOPICS, connected, partition_counts

    cluster = kafka.cluster()
    async with connected(cluster) as admin:
        brokers = len((await admin.describe_cluster())["brokers"])
        existing = await partition_counts(admin)
        missing = [name for name in map(cluster.topic, TOPICS) if name not in existing]
        if missing:
            topics = [NewTopic(name, cluster.partitions, cluster.replication or min(3, brokers)) for name in missing]
            for name, code, reason in (await admin.create_topics(topics, validate_only=True)).topic_errors:
                if code:
                    raise TurfwatchError(
                        f"{cluster} would not create the topic {name} ({reason or for_code(code).message})."
                        " Check --replication, --partitions and this user's rights, or create the topics yourself."
                    )
    state = f"{len(missing)} are missing, and it would let a worker create them" if missing else "none is missing"
    return f"{cluster} answers. Brokers: {brokers}. Of the {len(TOPICS)} topics {cluster.prefix}.*, {state}."


def _try_webhook(url: Secret[AnyHttpUrl], settings: ConsoleSettings) -> str:
    from turfwatch.console.webhook import Webhook

    webhook = Webhook(str(url.get_secret_value()), settings.webhook_format, settings.webhook_gap, console_url="")
    webhook.send_trial()
    if webhook.problem:
        raise TurfwatchError(f"{webhook.problem}. Check TURFWATCH_WEBHOOK_URL and --webhook-format.")
    return f"It accepted a trial message in the {settings.webhook_format} format."
