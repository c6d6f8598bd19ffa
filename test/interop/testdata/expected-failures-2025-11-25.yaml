server:
  # In this revision the server sends the client a request, and the answer comes in another
  # HTTP request. Only a session could bring that back to the replica that is waiting for it.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Updates would need a session to be sent on, so a subscription is refused rather than ignored.
  - resources-subscribe
  - resources-unsubscribe
  # No check fails. The suite warns that there is no session ID.
  - server-sse-multiple-streams
