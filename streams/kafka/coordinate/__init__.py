"""The coordinate role: the stages of `detector.coordination`, with a topic between each.

    events ── share ──> shares ── examine ──> findings ── group ──> alerts
    alerts, deletions ── forward ─────────────┘

Events are keyed by cascade, and coordination lies across cascades. So every examiner is sent every share, and tests the
accounts that hash to it. A replay's time is that of its slowest partition, which makes its groups those of `scan`.
"""
