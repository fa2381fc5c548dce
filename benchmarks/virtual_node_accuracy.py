"""What the virtual node adds, on closed cascades of a labelled data set and with a real LLM.

    python -m benchmarks.virtual_node_accuracy PATH --work DIR

DIR keeps the sample, the LLM's answers and each network's test scores, so a stopped run resumes. Use a new DIR for
other data or options.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np

from detector.cascades.stages import Stage
from detector.judges.llm.connect import open_llm
from detector.judges.virtual_node.fit import fit
from detector.judges.virtual_node.graphs import Backbone, Head, Linking, Shape
from detector.judges.virtual_node.subchains import Caps, SubchainScorer
from detector.judges.virtual_node.trainer import Recipe, Sample, choose, link, read_samples
from detector.records.base import stable_id
from detector.records.examples import Labelled
from index.encoder import VECTOR_CACHE, SentenceEncoder
from index.files import write_whole
from index.library.knowledge import open_knowledge
from streams.readers.dump import open_dump
from turfwatch.assembly.labelled import labelled_cascades
from turfwatch.assembly.libraries import encoder_for
from turfwatch.evaluation.metrics import Outcomes, estimate, measure
from turfwatch.evaluation.splits import Split, make_folds

SEEDS = 5
FIGURES = ("accuracy", "macro_f1", "roc_auc")
BACKBONES = (Backbone.GAT, Backbone.GCN, Backbone.SAGE)
SHUFFLED = "gat link, LLM scores shuffled"
VARIANTS = {
    **{f"{backbone} {head}": (backbone, head, 0.2) for backbone in BACKBONES for head in Head},
    **{f"gat link, floor {floor}": (Backbone.GAT, Head.LINK, floor) for floor in (0.0, 0.1, 0.3)},
    SHUFFLED: (Backbone.GAT, Head.LINK, 0.2),
}
COMPARISONS = [
    *((f"{backbone} link", f"{backbone} {head}") for head in (Head.POOL, Head.ROOT) for backbone in BACKBONES),
    ("gat link", SHUFFLED),
]


def remembered(path, kind, compute):
    if not path.exists():
        write_whole(path, msgspec.json.encode(compute()))
    return msgspec.json.decode(path.read_bytes(), type=kind)


def draw(path, per_event):
    """The same number of cascades from each news event, at random and whatever their labels."""
    with open_dump([path]) as dump:
        by_event = defaultdict(list)
        for id_ in sorted(dump.labels):
            by_event[dump.topics.get(id_)].append(id_)
        drawn = {id_ for ids in by_event.values() for id_ in random.Random(0).sample(ids, min(per_event, len(ids)))}
        cascades = sorted(labelled_cascades(dump, without=dump.labels.keys() - drawn), key=lambda cascade: cascade.id)
    return [Labelled(c.id, c.label, {Stage.CLOSED: c.stages[Stage.CLOSED]}, c.topic) for c in cascades]


def shuffled(samples):
    """Each node gets the LLM's score of some other node: links of the same kind that carry no news."""
    scores = [score for sample in samples.values() for score in sample.probabilities]
    random.Random(0).shuffle(scores)
    return {id_: Sample(example, [scores.pop() for _ in own]) for id_, (example, own) in samples.items()}


def outcomes(samples, fold, scores):
    scores = np.asarray(scores)
    return Outcomes(np.array([samples[cascade.id].example.suspect for cascade in fold.test]), scores >= 0.5, scores)


def network_scores(samples, fold, work):
    """By variant, the test scores of each seed. Size and threshold are chosen once, inside the training part."""

    def part(source, cascades):
        return [source[cascade.id] for cascade in cascades]

    def run(source, shape, linking, seed):
        network = fit(link(part(source, fold.train), linking), shape, seed).network
        return network.scores([example.graph for example in link(part(source, fold.test), linking)]).tolist()

    shape, linking = remembered(
        work / f"{stable_id(fold.name)}.json",
        tuple[Shape, Linking],
        lambda: choose(part(samples, fold.train), Recipe())[:2],
    )
    print(f"{fold.name}: width {shape.hidden}, threshold {linking.threshold}", flush=True)
    scores = defaultdict(list)
    for name, (backbone, head, floor) in VARIANTS.items():
        source = shuffled(samples) if name == SHUFFLED else samples
        for seed in range(SEEDS):
            given = (source, Shape(backbone, head, shape.hidden), Linking(linking.threshold, floor), seed)
            path = work / f"{stable_id(fold.name, name, seed)}.json"
            scores[name].append(remembered(path, list[float], lambda given=given: run(*given)))
    return scores


def llm_scores(samples, fold):
    known = [[p for p in samples[cascade.id].probabilities if p is not None] or [0.5] for cascade in fold.test]
    return {
        "LLM alone, root post": [[own[0] for own in known]],
        "LLM alone, mean of subchains": [[np.mean(own) for own in known]],
    }


def report(samples, folds, scores, split):
    print(f"\n| {split} split | {' | '.join(FIGURES)} |")
    for name in scores[0]:
        table = np.array(
            [
                [[measure(outcomes(samples, fold, run))[figure] for figure in FIGURES] for run in own[name]]
                for fold, own in zip(folds, scores, strict=True)
            ]
        )
        by_seed = table.mean(axis=0)
        cells = (f"{mean:.3f} ± {sd:.3f}" for mean, sd in zip(by_seed.mean(0), by_seed.std(0), strict=True))
        print(f"| {name} | {' | '.join(cells)} |")
    for pair in COMPARISONS:
        # Seeds test the same cascades, so their scores are averaged rather than counted as more cascades.
        ours, theirs = (
            [outcomes(samples, fold, np.mean(own[name], 0)) for fold, own in zip(folds, scores, strict=True)]
            for name in pair
        )
        gains = estimate(ours, theirs)
        cells = (f"{gains[f].value:+.3f} ({gains[f].low:+.3f} to {gains[f].high:+.3f})" for f in FIGURES)
        print(f"| {' less '.join(pair)} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--llm", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--per-event", type=int, default=200)
    parser.add_argument("--max-subchains", type=int, default=8)
    parser.add_argument("--reply-chars", type=int, default=100)
    parser.add_argument("--background-tokens", type=int, default=24)
    args = parser.parse_args()

    cascades = remembered(args.work / "sample.json", list[Labelled], lambda: draw(args.path, args.per_event))
    caps = Caps(subchains=args.max_subchains, reply_chars=args.reply_chars, background_tokens=args.background_tokens)
    scorer = SubchainScorer(open_llm(args.llm), open_knowledge(args.work), caps)
    encoder = SentenceEncoder(encoder_for(cascades), VECTOR_CACHE)
    samples = {sample.example.cascade: sample for sample in read_samples(cascades, scorer, encoder)}
    nodes = [score for sample in samples.values() for score in sample.probabilities]
    suspects = sum(sample.example.suspect for sample in samples.values())
    print(f"{len(samples)} cascades, {suspects} suspect; {len(nodes)} nodes, {nodes.count(None)} unscored")
    for split in (Split.RANDOM, Split.EVENT) if len({c.topic for c in cascades}) > 1 else (Split.RANDOM,):
        folds = make_folds(cascades, split)
        scores = [llm_scores(samples, fold) | network_scores(samples, fold, args.work / "runs") for fold in folds]
        report(samples, folds, scores, split)


if __name__ == "__main__":
    main()
