"""Finds accounts that act together, with no labels and no model.

Events become shares (`shares`), which fill a bounded history (`history`). Each active account is tested against the
accounts that turned up beside it (`surprise`, scheduled by `examiner`), and those that find each other form groups
(`groups`). `coordinator` joins the stages in one process.
"""
