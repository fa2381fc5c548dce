import json
import shutil

from tests.support import REPO, unavailable

DEPLOY = REPO / "deploy"


def program(*names):
    """The first of these that is on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or unavailable(f"{names[0]} is not installed")


def dashboard_queries():
    panels = json.loads((DEPLOY / "grafana/dashboards/turfwatch.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", ())]
