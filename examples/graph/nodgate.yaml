# Mail through Microsoft Graph, from the mailbox of the person whom the agent acts for.
issuers:
  - issuer: ${ENTRA_ISSUER}
    audiences: ["${ENTRA_AUDIENCE}"]
    tenants: ["${ENTRA_TENANT}"]
    approver_clients: ["${ENTRA_APPROVER_CLIENT}"]

backends:
  graph:
    http:
      base_url: ${GRAPH_URL}/v1.0
      # On Azure, put this in place of oauth, and keep no secret:
      #   azure: {identity: managed, scope: "https://graph.microsoft.com/.default"}
      oauth:
        token_url: ${ENTRA_TOKEN_URL}
        client_id: ${GRAPH_CLIENT_ID}
        client_secret: ${file:graph.key}
        secret_in: body
        scopes: ["https://graph.microsoft.com/.default"]

# Tokens outlive the roles in them, so ask who holds which just before a mail goes.
directory:
  backend: graph
  request: GET /users/{principal.subject}/appRoleAssignments
  # Without these two, Graph can leave out roles that a person has through groups.
  headers: {ConsistencyLevel: eventual}
  query:
    $count: true
    # Replace this with the object ID of nodgate's enterprise application.
    $filter: resourceId eq 00000000-0000-0000-0000-000000000000
  # Replace these with the IDs of its app roles.
  check: >-
    roles.all(role, body.value.exists(granted, granted.appRoleId == {
      "Mail.Request": "00000000-0000-0000-0000-000000000001",
      "Mail.Approve": "00000000-0000-0000-0000-000000000002"
    }[role]))

tools:
  send_mail:
    description: Send a plain-text mail from your mailbox. It cannot be recalled.
    backend: graph
    input:
      type: object
      required: [to, subject, text]
      properties:
        to: &addresses
          type: array
          minItems: 1
          maxItems: 20
          # One bare address: no display name, list or routing syntax that could hide another domain.
          items: {type: string, maxLength: 254, pattern: "^[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+$"}
        cc: *addresses
        subject: {type: string, maxLength: 200}
        text: {type: string, maxLength: 20000}

    # The answer is 202 without a body. Graph has no idempotency key, so a lost answer is unknown, and never sent again.
    request: POST /users/{caller.subject}/sendMail
    body:
      message:
        subject: {$: args.subject}
        body: {contentType: Text, content: {$: args.text}}
        toRecipients: {$: 'args.to.map(a, {"emailAddress": {"address": a}})'}
        ccRecipients: {$: 'args.?cc.optMap(cc, cc.map(a, {"emailAddress": {"address": a}}))'}
    summary: Mail "{args.subject}" to {(args.to + args.?cc.orValue([])).join(", ")}

    roles: [Mail.Request]
    approval:
      roles: [Mail.Approve]
      require_user: true
      rules:
        - name: allow-list
          when: >-
            !(args.to + args.?cc.orValue([])).all(a, a.lowerAscii().split("@")[1] in ["example.com", "partner.example"])
          refuse: Mail may go only to example.com and partner.example.
