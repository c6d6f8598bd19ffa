server:
  # A warning. The upstream adds a tool, which is withheld until it is accepted, so the client's list has not changed.
  - server-stateless:sep-2575-server-sends-tools-list-changed-on-subscription
