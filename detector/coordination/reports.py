"""Writes what is known of a group as an alert of bounded size, and its acts as records."""

from collections import Counter
from heapq import nlargest
from itertools import combinations, islice, pairwise

from msgspec.structs import replace

from detector.coordination.audiences import Audience
from detector.coordination.membership import Group, Membership, Run
from detector.coordination.patterns import describe, priority
from detector.coordination.posts import SharedPosts
from detector.coordination.timelines import Row
from detector.records.alerts import Act, CoordinationAlert, Push, State
from detector.records.base import encode, stable_id, utc
from detector.text.tags import MAX_TAGS

MAX_ALERT_BYTES = 290_000  # It leaves room under 300 kB for a message's envelope.
MAX_DESCRIBED_PUSHES = 100
MAX_LISTED_PUSHES = 32
MAX_LISTED_ACTS = 100  # Of one push.
MAX_CASCADES = 1_000
MAX_TIES = 500
MAX_HANDLES = 2_000
ALL_PAIRS_UP_TO = 50


def act_record(row: Row, group: str, posts: SharedPosts) -> Act:
    signal, target = row.key
    post = posts.get(target) if signal in ("repost", "reply") else None
    return Act(
        id=stable_id("act", row.id, signal == "delete"),
        group=group,
        account=row.account,
        event=row.id,
        signal=signal,
        target=target,
        time=utc(row.time),
        cascade=row.cascade or target,
        handle=row.handle,
        push=row.push,
        source=post.source if post else None,
        link=target if signal == "link" else row.link,
        tags=row.tags or (post.tags if post else ()),
    )


def latest_runs(group: Group, membership: Membership) -> list[Run]:
    """In time order."""
    return nlargest(MAX_CASCADES, membership.runs_of[group.key], key=lambda run: (run.start, run.id))[::-1]


def group_alert(
    group: Group, id_: str, membership: Membership, posts: SharedPosts, audience: Audience | None
) -> CoordinationAlert:
    """The group must have a push."""
    timelines, members = membership.timelines, membership.accounts[group.key]
    latest = latest_runs(group, membership)
    runs = latest[-MAX_DESCRIBED_PUSHES:]
    rows = [membership.rows_of(run) for run in runs]
    pushes = [_push(run, some, posts) for run, some in zip(runs, rows, strict=True)]
    precision = max(row.precision for some in rows for row in some[:1])
    described = describe(len(members), group.push_count, pushes, precision, audience, group.launched)
    accounts = sorted(members)
    cascades = [run.key[1] for run in latest[: -len(runs)] if run.key[0] == "repost"]
    cascades += [cascade for push in pushes for cascade in push.cascades]
    alert = CoordinationAlert(
        id=id_,
        incident=id_,
        time=utc(group.latest),
        reason=described.reason,
        tags=_tags(rows, posts),
        accounts=tuple(accounts),
        handles={account: handle for account in accounts[:MAX_HANDLES] if (handle := timelines.handle(account))},
        cascades=tuple(dict.fromkeys(cascades))[-MAX_CASCADES:],
        pushes=tuple(pushes[-MAX_LISTED_PUSHES:]),
        ties=tuple(islice(ties([[row.account for row in some] for some in rows]), MAX_TIES)),
        pattern=described.pattern,
        facts=described.facts,
        priority=priority(described.pattern, len(members), group.push_count),
        since=utc(group.since),
        account_count=len(members),
        push_count=group.push_count,
        act_count=group.act_count,
        sources=described.sources,
        domains=described.domains,
    )
    return _within_limit(alert)


def cleared_alert(group: Group, id_: str, membership: Membership, successor: str | None) -> CoordinationAlert:
    """It names its cascades, so that their alerts can be pointed to the successor."""
    accounts = membership.accounts[group.key]
    latest = latest_runs(group, membership)
    cascades = dict.fromkeys(row.cascade or run.key[1] for run in latest for row in membership.rows_of(run))
    alert = CoordinationAlert(
        id=id_,
        incident=successor or id_,
        state=State.CLEARED,
        time=utc(group.latest),
        reason=f"These {len(accounts):,} accounts turned out to belong to another group, and are listed there."
        if successor
        else "Too few of its accounts are left to make a group.",
        accounts=tuple(sorted(accounts)),
        cascades=tuple(cascades)[-MAX_CASCADES:],
        pushes=(),
        pattern=group.pattern,
        priority=0.0,
        account_count=len(accounts),
    )
    return _within_limit(alert)


def ties(pushes: list[list[str]]) -> list[tuple[str, str, float]]:
    """Pairs of accounts with the pushes that they shared, the strongest first.

    In a large push, an account is paired only with the next by name, which keeps the work linear.
    """
    shared: Counter[tuple[str, str]] = Counter()
    for accounts in pushes:
        names = sorted(set(accounts))
        shared.update(combinations(names, 2) if len(names) <= ALL_PAIRS_UP_TO else pairwise(names))
    return [(*pair, float(count)) for pair, count in shared.most_common()]


def _push(run: Run, rows: list[Row], posts: SharedPosts) -> Push:
    signal, target = run.key
    listed = rows[:MAX_LISTED_ACTS]
    on_post = signal in ("repost", "reply")
    candidates = [target] if on_post else [row.id for row in rows] if signal == "text" else []
    known = {id_: post for id_ in candidates if (post := posts.get(id_))}
    quoted, text = next(((id_, post.words.decode()) for id_, post in known.items() if post.words), (None, None))
    return Push(
        signal,
        target,
        tuple(dict.fromkeys(row.cascade or target for row in listed)),
        utc(run.start),
        tuple((row.account, round(row.time - run.start, 3)) for row in listed),
        events=tuple(row.id for row in listed),
        act_count=run.count,
        seconds=round(run.end - run.start, 3),
        text=text,
        text_event=quoted,
        link=target if signal == "link" else next((row.link for row in listed if row.link), None),
        tag=target if signal == "tag" else next((row.tags[0] for row in listed if row.tags), None),
        source=known[target].source if on_post and known else None,
    )


def _tags(pushes: list[list[Row]], posts: SharedPosts) -> tuple[str, ...]:
    """Those under which it acted most: the acts' own, or else those of the post that they were on."""
    counts: Counter[str] = Counter()
    for rows in filter(None, pushes):
        post = posts.get(rows[0].key[1])
        counts.update(tag for row in rows[:MAX_LISTED_ACTS] for tag in row.tags or (post.tags if post else ()))
    return tuple(sorted(counts, key=lambda tag: (-counts[tag], tag))[:MAX_TAGS])


def _within_limit(alert: CoordinationAlert) -> CoordinationAlert:
    """The accounts are the last thing to be cut."""
    most = MAX_LISTED_ACTS
    while len(encode(alert)) > MAX_ALERT_BYTES:
        most //= 2
        if most < 6:
            alert = replace(alert, accounts=alert.accounts[: len(alert.accounts) * 9 // 10])
        few = max(most, 2)
        alert = replace(
            alert,
            handles=dict(islice(alert.handles.items(), 20 * most)),
            cascades=alert.cascades[-10 * few :],
            ties=alert.ties[: 5 * most],
            pushes=tuple(
                replace(push, cascades=push.cascades[:few], acts=push.acts[:few], events=push.events[:few])
                for push in alert.pushes[-few:]
            ),
        )
    return alert
