"""An evaluation as people read it: the rows of its table, and a self-contained page with plots."""

import math
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO

import matplotlib
from jinja2 import Environment, PackageLoader

from turfwatch.evaluation.metrics import Figure
from turfwatch.evaluation.trial import Evaluation, Result

COLUMNS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "macro_f1": "Macro F1",
    "balanced_accuracy": "Balanced accuracy",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "calibration_error": "Calibration error",
}


def number(value: float, sign: str = "") -> str:
    return "n/a" if math.isnan(value) else f"{value:{sign}.3f}"


def interval(figure: Figure, sign: str = "") -> str:
    return f"{number(figure.low, sign)} to {number(figure.high, sign)}"


def render_page(evaluation: Evaluation) -> str:
    stages = dict.fromkeys(result.stage for result in evaluation.results)
    by_stage = {stage: [result for result in evaluation.results if result.stage is stage] for stage in stages}
    template = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("page.html")
    return template.render(
        evaluation=evaluation, stages=by_stage, columns=COLUMNS, number=number, interval=interval, plot=_plot
    )


def _plot(results: Sequence[Result]) -> str:
    """Three plots side by side, as a data address."""
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(12, max(3.6, 0.28 * len(results))), layout="constrained")
    ranks, curves, calibration = canvas.subplots(1, 3)
    calibration.plot((0, 1), (0, 1), color="0.8", linestyle="--")
    ranks.axvline(0.5, color="0.8", linestyle="--")
    for row, result in enumerate(results):
        auc, colour = result.figures["roc_auc"], matplotlib.colormaps["tab20"]((2 * row + row // 10) % 20)
        ranks.plot((auc.low, auc.high), (row, row), color=colour)
        ranks.plot(auc.value, row, "o", color=colour)
        curves.plot(*zip(*result.curve, strict=True), color=colour)
        calibration.plot(*list(zip(*result.calibration, strict=True))[:2], "o-", color=colour, markersize=3)
    ranks.set_yticks(range(len(results)), [result.method for result in results])
    ranks.set(xlabel="ROC AUC, with its 95% interval", ylim=(len(results) - 0.5, -0.5), xlim=(None, 1))
    curves.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    calibration.set(xlabel="Score", ylabel="Share that was suspect", xlim=(0, 1), ylim=(0, 1.02))
    image = BytesIO()
    canvas.savefig(image, format="svg")
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()
