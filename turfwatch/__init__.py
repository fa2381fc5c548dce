"""Finds rumour cascades and coordinated accounts in retweet streams."""
