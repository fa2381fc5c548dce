"""What the data could have shown, for a reader who would otherwise take no lead for no campaign."""

from detector.coordination.options import CoordinationOptions
from detector.coordination.patterns import duration
from detector.coordination.timelines import Timelines
from detector.durations import DAY, HOUR

FORGOTTEN = (
    "--max-acts kept only the last {:,} posts and targets. Where the horizon held more, the search for groups missed "
    "an older post's author or deletion, and a first act that found company only after that."
)
_TARGETS = {
    "repost": "reposted post",
    "reply": "post replied to",
    "text": "text",
    "link": "link",
    "media": "image",
    "tag": "hashtag",
    "delete": "deletion",
}


def coverage(timelines: Timelines, options: CoordinationOptions, near_misses: int) -> list[str]:
    said = "No group of accounts is a lead, which does not show that none act together."
    if not timelines.rows:
        return [f"{said} No two accounts in the data share a post, text, link, image or hashtag."]
    acts = (len({row.id for row in own}) for own in timelines.by_account.values())
    able = sum(count >= options.min_pushes for count in acts)
    span = max(row.time for row in timelines.rows) - min(row.time for row in timelines.rows)
    said += (
        f" Over {_long_duration(span)}, {len(timelines.by_account):,} accounts acted on something that another did, and"
        f" {able:,} of them did so the {options.min_pushes} times that a group needs."
    )
    signals = {signal for signal, _ in timelines.by_target}
    if missing := [name for signal, name in _TARGETS.items() if signal not in signals]:
        said += f" No two have in common any {', '.join(missing[:-1])}{' or ' if missing[1:] else ''}{missing[-1]}."
    if precision := min(row.precision for row in timelines.rows):
        said += f" Times are cut to {_long_duration(precision)}, so closer timing cannot be seen."
    return [f"{said} Near misses: {near_misses:,}."]


def shortened_horizon(timelines: Timelines, options: CoordinationOptions) -> list[str]:
    if timelines.shortest is None:
        return []
    return [
        f"--max-acts kept only {options.max_acts:,} acts, which cut the horizon for groups from "
        f"{_long_duration(options.horizon_seconds)} to {_long_duration(timelines.shortest)} at its shortest. "
        "A group whose pushes were further apart was missed."
    ]


def _long_duration(seconds: float) -> str:
    if seconds >= 2 * DAY:
        return f"{seconds / DAY:,.0f} days"
    return f"{seconds / HOUR:.0f} hours" if seconds >= 2 * HOUR else duration(seconds)
