"""Scores the path from the root to each node, paying only for paths that the knowledge base has not seen.

A subchain is the words along a path. A node with no words of its own has its parent's subchain, so it costs no call.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from detector.judges.budget import BudgetedLlm
from detector.judges.llm.protocol import Answer, Llm, Prompt, total_usage
from detector.judges.virtual_node.knowledge import Entry, Knowledge, Note, Table
from detector.judges.virtual_node.prompts import NO, YES, background_prompt, subchain_prompt, words_of
from detector.records.base import stable_id
from detector.records.snapshots import Node, Snapshot
from detector.records.verdicts import NOTHING_KNOWN, Known, Usage, known_of

ROOT_CHARS = 1_000
NOTES_SHOWN = 5
TREES_AT_ONCE = 16


class Caps(msgspec.Struct, frozen=True, kw_only=True):
    """How much of a tree the LLM reads."""

    subchains: int = 64
    reply_chars: int = 280
    background_tokens: int = 96


@dataclass
class ScoredTree:
    """Lists run along `nodes`. The root's probability is that of the post with no replies."""

    nodes: Sequence[Node]
    notes: list[str]
    probabilities: list[float | None]
    context: Sequence[str] = ()
    background: str | None = None
    failure: str | None = None  # Why the last call that failed did so.
    usage: Usage = field(default_factory=Usage)

    @property
    def unscored(self) -> bool:
        return all(probability is None for probability in self.probabilities)


def sample_nodes(snapshot: Snapshot, most_worded: int) -> Sequence[Node]:
    """The root and the earliest nodes, up to `most_worded` with words. A later sample goes on from this."""
    for place, node in enumerate(snapshot.nodes[1:], 1):
        most_worded -= bool(words_of(node.text, 1))
        if most_worded < 0:
            return snapshot.nodes[:place]
    return snapshot.nodes


class SubchainScorer:
    def __init__(self, llm: Llm, knowledge: Knowledge, caps: Caps) -> None:
        self.llm, self.knowledge, self.caps = llm, knowledge, caps

    def score(self, snapshots: Sequence[Snapshot], known: Mapping[str, Known] = NOTHING_KNOWN) -> Iterator[ScoredTree]:
        """Trees go to the LLM several at a time, so that it can batch or overlap their calls."""
        # A limited budget goes to whole trees: spent on the backgrounds of many, it would leave all of them unscored.
        limited = isinstance(self.llm, BudgetedLlm) and self.llm.budget.left() < math.inf
        size = 1 if limited else TREES_AT_ONCE
        for start in range(0, len(snapshots), size):
            batch = snapshots[start : start + size]
            notes = self.knowledge.notes()
            trees = [self._unscored(snapshot, notes, known_of(snapshot, known).context) for snapshot in batch]
            self._add_backgrounds(trees)
            self._add_probabilities([tree for tree in trees if tree.background is not None])
            yield from trees

    def prompts(self, tree: ScoredTree) -> list[Prompt | None]:
        """One a node, or None where the whole path has no words."""
        root = words_of(tree.nodes[0].text, ROOT_CHARS)
        paths: list[tuple[str, ...]] = [()]
        for node in tree.nodes[1:]:
            words, above = words_of(node.text, self.caps.reply_chars), paths[node.above or 0]
            paths.append((*above, words) if words else above)
        background = tree.background or ""
        return [
            subchain_prompt(root, background, tree.notes, path, tree.context) if root or path else None
            for path in paths
        ]

    def _unscored(self, snapshot: Snapshot, notes: list[Note], context: Sequence[str]) -> ScoredTree:
        nodes, text = sample_nodes(snapshot, self.caps.subchains), (snapshot.root.text or "").casefold()
        shown = [note.text for note in notes if note.applies_to(snapshot.cascade, text)][:NOTES_SHOWN]
        return ScoredTree(nodes, shown, [None] * len(nodes), context)

    def _add_backgrounds(self, trees: list[ScoredTree]) -> None:
        roots = [words_of(tree.nodes[0].text, ROOT_CHARS) for tree in trees]
        prompts = [[background_prompt(root) if root else None] for root in roots]
        tokens = self.caps.background_tokens
        found = self._recall(Table.BACKGROUNDS, trees, prompts, lambda new: self.llm.write(new, tokens), tokens)
        for tree, root, (background,) in zip(trees, roots, found, strict=True):
            tree.background = background if root else ""

    def _add_probabilities(self, trees: list[ScoredTree]) -> None:
        prompts = [self.prompts(tree) for tree in trees]
        found = self._recall(Table.SCORES, trees, prompts, lambda new: self.llm.choose(new, YES, NO))
        for tree, probabilities in zip(trees, found, strict=True):
            tree.probabilities = probabilities

    def _recall(
        self,
        table: Table,
        trees: list[ScoredTree],
        prompts: list[list[Prompt | None]],
        ask: Callable[[list[Prompt]], list[Answer]],
        variant: object = None,
    ) -> list[list[Any]]:
        """The value of each tree's prompts: from the table, or else from the LLM, which gets all the rest together."""
        keys = [[stable_id(self.llm.name, variant, prompt) for prompt in own] for own in prompts]
        values = self.knowledge.get(table, (key for own in keys for key in own))
        missing: dict[str, tuple[ScoredTree, str, Prompt]] = {}
        for tree, own_keys, own_prompts in zip(trees, keys, prompts, strict=True):
            for node, key, prompt in zip(tree.nodes, own_keys, own_prompts, strict=False):
                if prompt and key not in values:
                    missing.setdefault(key, (tree, node.id, prompt))
        if missing:
            fresh, failures = [], {}
            answers = ask([prompt for _, _, prompt in missing.values()])
            for (key, (tree, post, _)), answer in zip(missing.items(), answers, strict=True):
                tree.usage = total_usage([tree.usage, answer.usage])
                if (value := answer.text if table is Table.BACKGROUNDS else answer.probability) is not None:
                    values[key] = value
                    fresh.append(Entry(key, post, value))
                else:
                    failures[key] = answer.failure
            self.knowledge.put(table, fresh)
            for tree, own in zip(trees, keys, strict=True):  # Trees can share a prompt, and so its failure.
                tree.failure = next((failures[key] for key in reversed(own) if key in failures), tree.failure)
        return [[values.get(key) for key in own] for own in keys]
