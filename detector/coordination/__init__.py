"""Finds accounts that act together, with no labels and no language model. `model` holds every parameter.

There are three stages. `actions` says which targets an event touched. `targets`, which is sharded, passes on the acts
that have company. `groups` finds the groups:

- It keeps `timelines` of acts, and weighs the `evidence` on an account's partners when the `schedule` says so.
  `pastes` has the rules for accounts that are used once.
- `formation` acts on those, and `membership` holds the groups and their pushes.
- `leads` decides when an alert is written, `audiences` whether it is a lead, and `reports` and `patterns` what it
  says. `last_alerts` keeps each group's last alert.
- `rankings` has what falls short of an alert, and `coverage` what the data could have shown.
"""
