# Every key that format 1 knows, and sections with none set. Add to a copy: the hashes of this file never change.
issuers: [{issuer: "https://login.example.com", audiences: [nodgate], approver_clients: [cli]}]
rate_limits: {slow: {calls: 5, per: 1m}}
directory: {backend: plain, request: "GET /users/{principal.subject}", check: body.enabled}
backends:
  plain: {http: {base_url: "https://api.example.com"}}
  oauth:
    http:
      base_url: https://bank.example.com
      idempotent: true
      idempotency_header: Request-Id
      headers: {X-Key: "${KEY}", X-Plan: "a<b"}
      oauth: {token_url: "https://bank.example.com/token", client_id: id, client_secret: "${SECRET}", secret_in: body, scopes: [pay], params: {b: "2", a: "1"}}
      tls: {ca: /etc/ca.pem, cert: /etc/cert.pem, key: /etc/key.pem}
  bare: {http: {base_url: "https://bare.example.com", oauth: {token_url: "https://bare.example.com/token", client_id: id, client_secret: s}}}
  azure: {http: {base_url: "https://graph.example.com", azure: {identity: managed, scope: graph, client_id: id}}}
  child:
    mcp: {command: [files, --root, /srv], env: {TOKEN: "${TOKEN}"}, dir: /srv, interactive: true}
    prefix: files_
    resources: [{match: "file:*", roles: []}]
    prompts: [{match: "*", roles: [Read]}]
    expose:
      - match: write
        error_means: failed
        roles: [Write]
        approval: {roles: [Approve], one_from_each: [A], max_allow: 1h, rules: [{name: r, when: "true", quorum: 2, step_up: true}]}
        preview: {tool: read, arguments: {path: args.path}, bind_error: true}
        reconcile: {tool: read, succeeded: "true"}
        budgets: [{max: 3, per: 1h}]
        unique: {key: args.path, for: 2h}
      - {match: "*", error_means: unknown, roles: [], approval: none}
  remote:
    mcp: {url: "https://mcp.example.com/mcp", headers: {Authorization: "Bearer ${TOKEN}"}}
    expose: [{match: read, error_means: unknown, roles: [], approval: none}]
tools:
  least: {backend: plain, request: GET /things, roles: [], approval: none}
  bare: {backend: bare, request: POST /things, roles: [], approval: {roles: [Approve]}, preview: {request: GET /things}}
  azure: {backend: azure, request: DELETE /things, roles: [], approval: {roles: [Approve]}}
  most:
    description: Pays <somebody> & "more", in €.
    backend: oauth
    request: POST /pay/{to}
    encoding: form
    query: {z: 1.50, a: {$: args.amount}}
    headers: {X-Trace: {$: intent.id}}
    body: {amount: {$: args.amount}, note: "é\u2028"}
    outcome: [{when: status == 201, is: succeeded}, {when: status >= 400, is: failed, message: No.}]
    input: {type: object, required: [to, amount], properties: {to: {type: string}, amount: {type: integer}, why: {type: string}}}
    unsent: [why]
    result: {fields: [id], schema: {type: object}}
    roles: [Pay]
    rate_limit: slow
    retention: 48h
    summary: Pay {args.to}
    approval: {roles: [Approve], rules: [{when: args.amount < 5, quorum: 0}]}
    preview: {request: "GET /payees/{to}", query: {full: true}, outcome: [{when: status == 200, is: succeeded}], fields: [a.b, c], show: [d], if_match: true}
    budgets: [{sum: args.amount, max: 10, per: 24h}, {max: 5, per: 1h, by: args.to}, {max: 50, per: 1h, by: tenant}]
    unique: {key: args.to, for: 2160h}
