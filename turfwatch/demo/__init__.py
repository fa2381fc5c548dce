"""A seeded, synthetic election: every account, post and place in it is made up."""
