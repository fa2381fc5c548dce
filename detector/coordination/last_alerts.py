"""Each open group's last alert, kept so that it can be given again: without a deleted post's words, or with a relation.

Two leads are related if the hashtag, the source or the site that one pushes most is among those of the other.
"""

from msgspec.structs import replace

from detector.coordination.patterns import SHARED_HOSTS
from detector.flow.table import Table
from detector.flow.tables import Tables
from detector.records.alerts import CoordinationAlert, State

MAX_ALERTS = 2_000  # Past this, the oldest is given once more without any words, and forgotten.
MAX_RELATED = 20
MAX_SUBJECTS = 3  # Of each kind.


class StandingAlerts:
    def __init__(self, tables: Tables) -> None:
        self.alerts: Table[CoordinationAlert] = Table(tables, "alerts", CoordinationAlert)
        self._quoting: dict[str, set[str]] = {}  # By post: the alerts that hold its words.
        self._subjects: dict[str, list[list[str]]] = {}  # By lead.

    def reindex(self) -> None:
        for alert in self.alerts.rows.values():
            self._index(alert)

    def publish(self, alert: CoordinationAlert) -> list[CoordinationAlert]:
        """The alert with its related groups, and then the others that this changes."""
        before = self._take(alert.id)
        related = dict(sorted(self._related(alert))[:MAX_RELATED]) if alert.lead else {}
        out = [replace(alert, related=tuple(related.items()))]
        for id_ in sorted(related.keys() | dict(before.related if before else ())):
            if other := self.alerts.get(id_):
                theirs = {group: subject for group, subject in other.related if group != alert.id}
                if id_ in related and len(theirs) < MAX_RELATED:
                    theirs[alert.id] = related[id_]
                if theirs != dict(other.related):
                    out.append(replace(other, related=tuple(sorted(theirs.items()))))
        for changed in out:
            self._keep(changed)
        if len(self.alerts) > MAX_ALERTS and (oldest := self._take(next(iter(self.alerts.rows)))):
            out.append(oldest.without(_quoted(oldest)))
        return out

    def erase(self, post: str) -> list[CoordinationAlert]:
        out = [self.alerts.rows[id_].without((post,)) for id_ in sorted(self._quoting.get(post, ()))]
        for alert in out:
            self._keep(alert)
        return out

    def _related(self, alert: CoordinationAlert) -> list[tuple[str, str]]:
        related, ours = [], _subjects(alert)
        for id_, theirs in self._subjects.items():
            pairs = zip(ours, theirs, strict=True)
            if shared := [
                name for one, other in pairs for name in one[:1] + other[:1] if name in one and name in other
            ]:
                related.append((id_, min(shared)))
        return related

    def _keep(self, alert: CoordinationAlert) -> None:
        self._take(alert.id)
        if alert.state is State.OPEN:
            self.alerts.put(alert.id, alert)
            self._index(alert)

    def _index(self, alert: CoordinationAlert) -> None:
        for post in _quoted(alert):
            self._quoting.setdefault(post, set()).add(alert.id)
        if alert.lead:
            self._subjects[alert.id] = _subjects(alert)

    def _take(self, id_: str) -> CoordinationAlert | None:
        alert = self.alerts.pop(id_)
        self._subjects.pop(id_, None)
        for post in _quoted(alert) if alert else ():
            self._quoting[post].remove(id_)
            if not self._quoting[post]:
                del self._quoting[post]
        return alert


def _quoted(alert: CoordinationAlert) -> set[str]:
    return {push.text_event for push in alert.pushes if push.text and push.text_event}


def _subjects(alert: CoordinationAlert) -> list[list[str]]:
    """Its hashtags, its sources and its sites, each with the commonest first."""
    tags = [f"#{tag}" for tag in alert.tags]
    sources = [f"@{source}" for source, pushes in alert.sources if pushes > 1]
    domains = [domain for domain, pushes in alert.domains if pushes > 1 and domain not in SHARED_HOSTS]
    return [tags[:MAX_SUBJECTS], sources[:MAX_SUBJECTS], domains[:MAX_SUBJECTS]]
