"""Points each cascade's alert to the groups that pushed it, and folds it into the first one's incident."""

import msgspec
from msgspec.structs import replace

from detector.alerts import Alert, CascadeAlert, State

MAX_CASCADES = 50_000  # The one heard of longest ago is forgotten.
MAX_GROUPS_A_CASCADE = 20


class Case(msgspec.Struct, omit_defaults=True):
    """What is known of one cascade. Either can come first."""

    alert: CascadeAlert | None = None
    groups: tuple[str, ...] = ()


class Incidents:
    def __init__(self) -> None:
        self.cases: dict[str, Case] = {}

    def add(self, alert: Alert) -> list[Alert]:
        """The records to publish for an alert: itself, then those that it changes."""
        if isinstance(alert, CascadeAlert):
            case = self._case(alert.cascade)
            case.groups = case.groups or alert.groups
            return [_fold(case, alert)]
        alerts: list[Alert] = [alert]
        # A cleared group has merged into the one that its incident names.
        current = alert.incident if alert.state is State.CLEARED else alert.id
        for case in map(self._case, alert.cascades):
            named = dict.fromkeys(current if id_ == alert.id else id_ for id_ in (*case.groups, alert.id))
            if (groups := tuple(named)[:MAX_GROUPS_A_CASCADE]) != case.groups:
                case.groups = groups
                if case.alert:
                    alerts.append(_fold(case, case.alert))
        return alerts

    def _case(self, cascade: str) -> Case:
        case = self.cases[cascade] = self.cases.pop(cascade) if cascade in self.cases else Case()
        if len(self.cases) > MAX_CASCADES:
            del self.cases[next(iter(self.cases))]
        return case


def _fold(case: Case, alert: CascadeAlert) -> CascadeAlert:
    case.alert = replace(alert, groups=case.groups, incident=case.groups[0] if case.groups else alert.id)
    return case.alert
