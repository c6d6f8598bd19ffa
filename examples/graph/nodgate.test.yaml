env:
  ENTRA_ISSUER: https://login.example.com/{tenantid}/v2.0
  ENTRA_AUDIENCE: nodgate
  ENTRA_TENANT: 00000000-0000-0000-0000-000000000003
  ENTRA_APPROVER_CLIENT: inbox
  ENTRA_TOKEN_URL: https://login.example.com/token
  GRAPH_URL: https://graph.example.com
  GRAPH_CLIENT_ID: gateway
cases:
  - name: a mail goes from the caller's own mailbox
    tool: send_mail
    arguments: &mail {to: [sales@example.com], subject: Figures, text: They are attached.}
    caller: {subject: sender}
    expect: {verdict: waits, roles: [Mail.Approve], request: POST /users/sender/sendMail}

  - name: a copy cannot go outside
    tool: send_mail
    arguments: {<<: *mail, cc: [sales@example.com.other.example]}
    expect: {verdict: refused, rule: allow-list}

  - name: an app has no mailbox
    tool: send_mail
    arguments: *mail
    caller: {kind: app}
    expect: {verdict: refused, code: needs_user}
