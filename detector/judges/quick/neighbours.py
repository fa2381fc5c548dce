"""What the labels of the nearest posts say of a post. This finds a known story again, in other words."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize

from detector.judges.quick.inputs import Matrix

NEAREST = 40
NEAREST_OF_A_LABEL = 5
MEANING_SHARE = 2 / 3
VOTE_SHARPNESS = 30
FADES = (3, 8)  # How fast likeness fades with distance, in each of two kernels.
LABEL_NOISE = 0.2

_SKETCH = 512
_BATCH = 128


def place(vectors: Matrix, tokens: csr_matrix) -> Matrix:
    """Unit vectors whose product mixes likeness of meaning with shared rare words, such as names and numbers."""
    signs = 1 - 2 * (tokens.indices // _SKETCH % 2).astype(np.float32)
    folded = csr_matrix((tokens.data * signs, tokens.indices % _SKETCH, tokens.indptr), (len(vectors), _SKETCH))
    words = normalize(folded.toarray())
    return normalize(np.hstack([vectors * MEANING_SHARE**0.5, words * (1 - MEANING_SHARE) ** 0.5]))


def consult(queries: Matrix, places: Matrix, suspect: NDArray[np.bool_]) -> tuple[Matrix, Matrix]:
    """For each query, five signals from its neighbours' labels, and three figures of how near those neighbours are."""
    parts = [_consult(queries[start : start + _BATCH], places, suspect) for start in range(0, len(queries), _BATCH)]
    signals, nearness = zip(*parts, strict=True)
    return np.vstack(signals), np.vstack(nearness)


def _consult(queries: Matrix, places: Matrix, suspect: NDArray[np.bool_]) -> tuple[Matrix, Matrix]:
    count = min(NEAREST, len(places))
    similarities = queries @ places.T
    nearest = np.argpartition(similarities, -count)[:, -count:]
    near, around = np.take_along_axis(similarities, nearest, 1), places[nearest]
    leanings = (suspect[nearest] - suspect.mean()).astype(np.float32)
    votes = np.exp(VOTE_SHARPNESS * (near - near.max(axis=1, keepdims=True)))
    signals = [(votes * leanings).sum(axis=1) / votes.sum(axis=1)]
    # Kriging: unlike a vote, it counts ten copies of one post about once, and fades to 0 far from every example.
    among = around @ around.transpose(0, 2, 1)
    for fade in FADES:
        kernel = np.exp(fade * (among - 1)) + LABEL_NOISE * np.eye(count, dtype=np.float32)
        weights = np.linalg.solve(kernel, leanings[..., None])[..., 0]
        signals.append((weights * np.exp(fade * (near - 1))).sum(axis=1))
    for label in (suspect, ~suspect):
        few = min(NEAREST_OF_A_LABEL, int(label.sum()))
        signals.append(np.partition(similarities[:, label], -few)[:, -few:].mean(axis=1))
    words = (around[..., -_SKETCH:] @ queries[:, -_SKETCH:, None]).mean(axis=(1, 2))
    return np.column_stack(signals), np.column_stack([near.max(axis=1), near.mean(axis=1), words])
