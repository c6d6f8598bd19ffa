package entry

// CallsReplayed is the action of reading stored calls for a replay. Count says how many were shown.
const CallsReplayed Action = "calls_replayed"
