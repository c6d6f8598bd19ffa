# What each key of nodgate.yaml and nodgate.test.yaml means, in the order of docs/configuration.md.
# "go test ./schemas -update" writes that page and both files' schemas from this and from the structs'
# tags, which give the types, the limits and the defaults that are plain values.
#
# A section lists the keys "under" one path, and "about" describes the key at that path. A struct that is
# used in several places is described in one of them. Links are relative to docs/.

- heading: '# Configuration'
  text: |
    nodgate reads `nodgate.yaml`, and the files that it [includes](#several-files). `nodgate init` writes a first one, and `nodgate check`
    validates it. [`schemas/config.schema.json`](../schemas/config.schema.json) gives editors completion and this help.
    A [reload](policy.md#change-the-policy) applies the keys that say so, and a change to any other takes a restart.

    ```yaml
    issuers:
      - issuer: https://login.example.com
        audiences: [nodgate]
        approver_clients: [nodgate-cli]
    backends:
      shop:
        http:
          base_url: https://shop.example.com/api
          idempotent: true
          headers:
            Authorization: Bearer ${SHOP_TOKEN}
    tools:
      get_order:
        description: Look up an order.
        backend: shop
        request: GET /orders/{order_id}
        input: &order
          type: object
          required: [order_id]
          properties:
            order_id: {type: string}
        roles: [Orders.Read]
        approval: none
      cancel_order:
        description: Cancel an order that has not shipped.
        backend: shop
        request: POST /orders/{order_id}/cancel
        input: *order
        roles: [Orders.Cancel]
        approval:
          roles: [Orders.Approve]
    ```

    A file with mistakes does not start. They are reported together, each with its line and a fix:

    ```text
    nodgate.yaml:9: backends.shop.http.idempotant: unknown key; did you mean "idempotent"?
    nodgate.yaml:26: tools.cancel_order.backend: unknown backend "shops"; did you mean "shop"?
    ```

- heading: '## Writing values'
  text: |
    | Type | Written as |
    |---|---|
    | Duration | A number with `ms`, `s`, `m` or `h`: `45s`, `1h30m`. There is no unit for days. |
    | Size | Bytes, or a number with a unit: `65536`, `64KiB`, `1.5MB`. `KiB` is 1,024 bytes and `KB` is 1,000. |
    | Path | Absolute, or relative to the file's directory. Write `${HOME}` for `~`. |

    Numbers, durations and sizes must be above zero, except where a key says otherwise. Anchors, aliases
    and merge keys (`<<`) work. A file holds one YAML document, nested at most 100 deep. All files together may have
    16 MiB, and about 200,000 keys and values once aliases are expanded, plus one for every 8 bytes.

- heading: '### Several files'
  text: |
    - The files under `include` can each add to `backends`, `tools`, `budgets`, `rate_limits` and `webhooks`. A name, or any other key, that two of them define is an error: nothing overrides.
    - Paths, secret files and anchors belong to the file that they are written in.
    - `*`, `?` and `[a-z]` work in a file's name, not in a directory's. A pattern has to match something, and skips hidden files and its own.
    - An included file can include others, up to 1,000 in all. One that is named twice is read once, and a cycle is an error.
    - A reload reads them all again.

- heading: '### Variables and secrets'
  text: |
    `${NAME}` in a value is replaced by that environment variable, in numbers and durations too.

    - An unset variable is an error. There is no syntax for a fallback.
    - Variables are expanded after the YAML is parsed, so a value cannot add keys or list items.
    - Keys, `description`, `input`, CEL, a request's `query`, `headers` and `body`, and the `none` of `approval: none` are never expanded.
    - `$${` gives a literal `${`. Any other `$` is itself.
    - Inside `{...}` or `[...]`, YAML needs quotes around a variable: `["${TENANT}"]`.

    In a **secret**, `${file:PATH}` gives the content of a file, which is read at each use. Only the service that
    needs a secret expands it, which for a backend's is the executor, so the other services start
    without those variables and files. An empty variable in a secret is an error, as is a line break. Errors about the
    keys below show a variable's name and never its value.

- heading: '## Server'
  keys:
    include: Files to read as [part of this one](#several-files), such as `[gitea.yaml, tools/*.yaml]`. Paths are relative to this file.
    listen: Host and port to serve on. Port 0 picks a free one. Tokens must not cross a network in the clear, so an address beyond loopback, `:8080` and `0.0.0.0:8080` included, needs either `tls` or, behind a proxy that ends TLS, an https `public_url`.
    public_url:
      means: The address that clients use, before `/mcp`. It can have a path, which a proxy may strip or not. It must be https, except on loopback.
      default: from `listen`
    tls: Makes nodgate serve HTTPS itself.
    tls.cert: The PEM certificate chain.
    tls.key: The PEM private key.
    data_dir: Directory of the embedded store and of `keys/`.
    keys: Where keys come from, if not from their files in `data_dir/keys`.
    keys.data_command: 'A program and its arguments, which print the data keys in place of `keys/data.key`: 32 bytes in base64 on each line, newest first. It runs in this file''s directory, at each start and rotation, so that a KMS or Vault can hold the key.'
    nats:
      means: An external NATS server with JetStream, instead of the embedded one.
      default: embedded
    nats.url: A `nats`, `tls`, `ws` or `wss` URL, or several separated by commas.
    nats.credentials: A NATS credentials file.
    nats.nkey: A NATS user's seed, as `nodgate credentials` writes it. Instead of `credentials`.
    nats.api_prefix: Where this user's account imports the JetStream API, if the streams are in [another account](deploy.md#accounts).
    nats.allow_unsynced: Start even if NATS says that it acknowledges writes before they are on disk.
    nats.ca: The PEM certificates that the server's must chain to.
    nats.replicas: Copies of each stream and bucket.
    retention: How long an intent's arguments and result are [kept](operations.md#retention) after it has ended. Idempotency keys last as long.
    admission: When new calls are [refused](operations.md#admission), so that accepted ones can end and be audited.
    admission.audit_lag: How far the audit log may fall behind.
    admission.reserve_bytes: Storage to keep free, besides what open intents need. At most a quarter of a storage limit is held back.
    admission.max_bytes: The most that one copy of nodgate's streams may hold. Set it with an external NATS whose account has no storage limit.
    metrics: The listener for [Prometheus](operations.md#metrics). It takes no token.
    metrics.listen:
      means: Host and port of `/metrics`, or `none`.
      default: '`127.0.0.1:9464`, or a free port if that is taken'
    accept_lapses: The changes that are meant to free spending, business keys or halts. A refused reload or start prints the name to list.

- heading: '## Issuers'
  under: issuers[]
  about: The identity providers whose tokens are accepted. One is required, since there is no mode without authentication.
  keys:
    issuer: The tokens' `iss` claim, listed once. An https URL for OIDC discovery, or http on loopback; any text if `public_key` is set.
    audiences: Accepted values of the `aud` claim. Only an issuer with `sign_in` can do without.
    tenants: Accepted values of the `tid` claim. Issuers that list the same tenant are one directory. Without this key, the issuer is a tenant of its own.
    tenant:
      means: Makes [one organisation](identity.md#one-organisation) of the issuers that name it. Not with `tenants`.
      default: the issuer
    same_people_as: Another issuer, in which each person has the same subject. Not with `tenants`.
    operators: The subjects who can [halt every tenant](cli.md#halt).
    subject_claim:
      means: The claim that identifies a person, or a dotted path to it. People must not be able to choose its value.
      default: '`oid`, `uid` or `sub`'
    grant_roles: Gives roles by a token's claims, besides those in `roles_claim`.
    grant_roles[].when: A CEL condition on `claims`, such as `"ops" in claims.groups`.
    grant_roles[].roles: The roles that it gives.
    claims: The claims that expressions see in `caller.claims`, up to 4 KiB together.
    approver_clients:
      means: Only tokens issued to these clients may decide. Never list an agent's client. If any tool needs a person, some issuer must have one.
      default: those in `sign_in`
    roles_claim: The claim that holds roles, or a dotted path to it, such as `realm_access.roles`.
    algorithms:
      means: Accepted signature algorithms.
      default: '`[RS256]`, or `[EdDSA]` with `public_key`'
    scopes: The scopes that MCP clients are told to ask this issuer for.
    public_key: A PEM public key that replaces discovery, as for the local issuer.
    step_up: Lets a [fresh sign-in](inbox.md#step-up) with this issuer count as step-up.
    step_up.max_age: How old the token's `auth_time` may be.
    step_up.acr: Values of `acr` or `acrs`, of which the token must carry one.

- heading: '### Signing in'
  under: issuers[].sign_in
  about: Lets people [sign in to the inbox](inbox.md#signing-in) with this issuer. Register `PUBLIC_URL/inbox/callback` as the redirect URI.
  keys:
    client_id: The inbox's client, which must be among `approver_clients`.
    client_secret: That client's secret, unless it is a public client. Only the approver service expands it.
    cli_client_id: A public client for `nodgate login`, also among `approver_clients`.
    cli_redirect_uri: That client's redirect URI, on loopback. Without a port, any free one is used.
    broker: Has [MCP clients sign in through nodgate](identity.md#how-mcp-clients-sign-in), with only its URL.
    client_documents: Whether the broker fetches client ID metadata documents. If any issuer says no, clients register instead.
    params: More parameters for each sign-in, such as `audience` or `resource`. An empty one removes a default.
    scopes:
      means: What to ask for besides `openid`. The default also has `email`, `offline_access` and, if the issuer reads them, `groups`, where the provider lists those.
      default: '`profile` and the issuer''s `scopes`'
    token: Which token carries the roles. With `auto` it is the access token, if that is a JWT for one of `audiences`.
    label:
      means: What the sign-in button calls the provider.
      default: the issuer's host

- heading: '## Inbox'
  under: inbox
  about: The [web inbox](inbox.md), which the approver service serves at `/inbox`.
  keys:
    enabled: '`false` removes its pages, and with them passkeys and the linking of chat accounts.'
    session_for: The longest session. Without a refresh token, none outlasts the token that it began with.
    link_for: How long a linked chat account keeps its owner's roles.

- heading: '## Limits'
  under: limits
  about: Bounds on what callers can send and leave open. A tool can raise or lower the last four under its own `limits`.
  keys:
    request_bytes: Largest HTTP request body. A change takes a restart.
    open_intents: Open intents per caller.
    calls_in_flight: Calls of one caller that one `mcp` process works on at once, not counting held ones. More are [refused](clients.md#limits).
    argument_bytes: Largest arguments of one call. It cannot be above `request_bytes`, which also caps the default.
    depth: Deepest nesting of arguments.
    array_length: Longest array in arguments.
    result_bytes: Largest result. A larger one is dropped, and its status is kept. Unless it is set, a binary answer can have 4MiB.

- heading: '## Backends'
  under: backends.NAME
  about: 'The systems that tools act on, by name: letters, digits, `_` and `-`.'
  keys:
    concurrency: Calls that one executor has under way at this backend.
    breaker: Rests a backend for a caller whose attempts keep failing. Meanwhile that caller's approved intents wait, and its other calls fail at once.
    breaker.failures: One caller's attempts in a row that get no answer or a 5xx before the backend rests.
    breaker.cooldown: How long it rests.

- heading: '### HTTP backends'
  under: backends.NAME.http
  about: An HTTP API. A backend has either this or `mcp`.
  keys:
    base_url: The http or https URL that request paths are added to, without credentials, query or fragment.
    idempotent: Whether the API acts only once per `Idempotency-Key`. Only then is an ambiguous call sent again.
    headers: Headers for every request. It cannot set `Host`, `Content-Length`, `Content-Type`, `Transfer-Encoding`, `Idempotency-Key` or any `Nodgate-*`.
    idempotency_header: The header in which an idempotent backend takes its key.
    oauth: Gets bearer tokens by the OAuth client credentials grant. See [HTTP APIs](http-apis.md#authenticate).
    oauth.token_url: The token endpoint. It must be https, except on loopback.
    oauth.client_id: The ID that nodgate is registered under.
    oauth.client_secret: Leave it out only where the client certificate under `tls` authenticates.
    oauth.secret_in: Where the ID and secret go. `header` is HTTP Basic.
    oauth.scopes: The scopes to ask for.
    oauth.params: Further fields of the token request, such as `audience`.
    azure: Gets bearer tokens from Azure, without a secret.
    azure.identity: The kind of identity. `workload` is for Kubernetes.
    azure.scope: The API's scope, such as `https://graph.microsoft.com/.default`.
    azure.client_id:
      means: The client ID of a user-assigned identity.
      default: the platform's
    token_header:
      means: The header that carries an access token, such as `X-Shopify-Access-Token`.
      default: '`Authorization`, after `Bearer`'
    tls: Files for TLS, which are read for each new connection. With this key, the backend is called over HTTP/1.1.
    tls.ca:
      means: The PEM certificates that the server's must chain to.
      default: the system's
    tls.cert: The PEM client certificate chain, for mutual TLS.
    tls.key: Its PEM private key.
    timeout: Time for one attempt.
    retry_for: Time for all attempts of one intent.

- heading: '### Acting as the caller'
  under: backends.NAME.http.as_caller
  about: Runs calls [under each caller's own account](accounts.md). An MCP server with a `url` takes the same keys.
  keys:
    by: How nodgate gets a caller's token.
    issuer: For `connect`, the authorization server, whose metadata gives its URLs. Otherwise the one of `issuers` whose tokens are exchanged, if there are several.
    authorization_url: For `connect` without metadata, where people are sent.
    token_url: The token endpoint, which an exchange needs. In it, `{tid}` is the caller's Entra tenant.
    user_url: For `connect`, a URL whose JSON says whose account a token is for.
    client_id: The ID that nodgate is registered under. Without it, `connect` registers one.
    client_secret: That client's secret.
    secret_in: Where the ID and secret go. `header` is HTTP Basic.
    scopes:
      means: The scopes to ask for.
      default: those that an MCP server names
    params: Further fields of the authorization request or the exchange, such as `audience`. An empty one removes a default.

- heading: '### MCP servers'
  under: backends.NAME.mcp
  about: An [MCP server](upstreams.md), instead of `http`. It takes either `command` or `url`.
  keys:
    command: The program and its arguments, which each executor runs and talks to over stdio. No shell is involved.
    env: The program's variables, besides `PATH`, `HOME` and those for proxies.
    dir:
      means: The program's working directory.
      default: the file's directory
    url: The server's endpoint, for streamable HTTP or SSE.
    headers: Headers for every request to `url`.
    as_caller: Runs calls under each caller's own account, with [these keys](#acting-as-the-caller).
    timeout: Time for one call, and for starting and listing.
    interactive: Lets ungated tools, prompts and resources ask the client for input, and send it log messages.
    shared: Puts all callers in one [session](upstreams.md#sessions) or process, where they see each other's state.
    per_project: Runs a `command` [in each caller's project](upstreams.md#sessions), with that as its root.
    max_sessions:
      means: How many callers' sessions each executor keeps open.
      default: '32 for a `command`, 1000 for a `url`'
    close_idle:
      means: How long a caller's session stays open without a call.
      default: '30 minutes'

- heading: '### What an MCP server exposes'
  under: backends.NAME
  keys:
    prefix: Put before the names of the server's tools and prompts.
    expose: Rules for the server's tools, each with the keys of [a tool's policy](#a-tools-policy). The first match wins, and unmatched tools stay hidden. `result_bytes` defaults to 4MiB here, as far as NATS can carry it.
    expose[].match: A tool's name without the prefix, as the server or as agents spell it. `*` stands for any text.
    expose[].error_means: The [status](upstreams.md#outcomes) of a call that the tool answers with an error. `unknown` holds identical calls until it is resolved. Write `failed` only if the tool never reports an error after having had an effect.
    resources: Rules for the server's resources. The first match wins, and unmatched ones stay hidden.
    resources[].match: A URI. `*` stands for any text.
    resources[].roles: Roles that a caller must hold, all of them.
    prompts: Rules for the server's prompts, likewise.
    prompts[].match: A prompt's own name. `*` stands for any text.
    prompts[].roles: Roles that a caller must hold, all of them.

- heading: '## Tools'
  under: tools.NAME
  about: 'What agents can call, by name: 1 to 128 letters, digits, `_`, `-` and `.`. The names `await_intent`, `withdraw_intent`, `list_intents` and `plan_intents` are taken.'
  keys:
    description: What the agent is told about the tool.
    backend: The name of one of the backends.
    permit: '`true`, instead of `backend` and `request`, makes a [permit](permits.md): the gateway sends nothing, and tells the caller that it may act.'
    unlisted: Keeps the tool out of the list that MCP clients get. It can still be called.
    unsent: Arguments that are only for approvers and policy, and stay out of the request.
    result: What the agent gets of a successful answer.
    result.fields:
      means: Dotted paths of the fields to keep.
      default: the whole body
    result.schema: JSON Schema of the result, which clients get as the tool's output schema.
    input: 'JSON Schema of the arguments. Undeclared arguments are refused unless the schema allows them. Numbers keep their exact value, so write them as JSON does: `1000` and `0.5`, not `1_000` or `.5`. Quote text that looks like a number, such as `"01234"`.'
    annotations: Hints for MCP clients. They never gate or ungate a tool.
    annotations.read_only:
      means: The tool changes nothing.
      default: true for GET
    annotations.destructive:
      means: The tool may delete or overwrite.
      default: true except for GET
    annotations.idempotent:
      means: Repeating a call has no further effect.
      default: true for GET, PUT and DELETE

- heading: '### Requests'
  under: tools.NAME
  keys:
    request: A method and a path, such as `POST /orders/{order_id}/cancel`. Each `{name}` takes that argument, which always stays one segment. Braces can also hold an expression, such as `{intent.id}` or `{caller.subject}`.
    encoding: Format of the request [body](http-apis.md#lists-files-and-other-bodies).
    content_type:
      means: The body's media type, such as `application/merge-patch+json`.
      default: the encoding's
    styles: 'How lists are written, by parameter or by `*` for all: `repeat` (a query''s default), `indexed` (a form''s), `brackets`, `comma`, `space`, `pipe` or `json`.'
    query: 'Query parameters: constants, and `{$: CEL}` for values. See [HTTP APIs](http-apis.md#shape-the-request).'
    headers: Headers of this request, written in the same way. They are not secrets.
    body: The body, written in the same way. Without it, a tool's other arguments go in the body, or in the query for GET and DELETE.
    outcome:
      means: Rules that say what an answer means. The first that matches applies, and with none the outcome is `unknown`. GraphQL needs them.
      default: by status
    outcome[].when: A CEL condition on `status`, `headers`, `body` and the request's variables.
    outcome[].is: What the answer means.
    outcome[].message: What the agent is told, with CEL in braces.

- heading: '### A tool''s policy'
  under: tools.NAME
  keys:
    owner: Who answers for the tool, as `nodgate tools` shows it.
    was: The names that the tool had, oldest first. Its spending, keys and halts [carry over](policy.md#rename-a-tool-or-rework-a-budget). Under `expose`, `*` stands for the tool's own name.
    roles: Roles that a caller must hold, all of them. `[]` admits any authenticated caller.
    wait: How long a gated call is held for its outcome. `0s` answers at once.
    summary: 'One line for approvers, with CEL in braces: `Cancel order {args.order_id}`.'
    sensitive: Top-level arguments that never reach chat or webhooks. Nor do the summary, preview and reasons, and the call cannot be approved in chat.
    slack_channel: The ID of the Slack channel for this tool's cards.
    mattermost_channel: The ID of the Mattermost channel for this tool's cards.
    retention:
      means: How long this tool's ended intents are kept.
      default: the general `retention`
    rate_limit: The name of one of the rate limits.
    audit_fields: Arguments to copy into the [audit log](audit.md#entries), as dotted paths. They stay there for good, so list no free text.
    concurrency: Calls of this tool that one executor has under way, within the backend's limit.
    budgets: Caps over sliding windows. A call has to fit all of them. It needs a gated tool.
    budgets[].budget: One of the [named budgets](#named-budgets), instead of `max`, `per`, `by` and `was`.
    budgets[].sum:
      means: A CEL number to add up.
      default: '1 for each call'
    budgets[].max: The most that the window may hold.
    budgets[].per: The window.
    budgets[].by: 'Whose budget it is: `caller`, `tenant`, or each value of a CEL expression within the tenant.'
    budgets[].was: The budgets whose spending this one takes over, written as for a [named budget](#named-budgets).
    unique: Allows one effect for each business key within the tenant. It needs a gated tool.
    unique.key: A CEL expression on `args` and `caller`. Letter case, invisible characters and extra spaces do not count.
    unique.for: How long a key stays taken.
    limits: Overrides the top-level limits for this tool.
    limits.argument_bytes:
      means: Largest arguments of one call, up to `limits.request_bytes`.
      default: inherited
    limits.depth:
      means: Deepest nesting of arguments.
      default: inherited
    limits.array_length:
      means: Longest array in arguments.
      default: inherited
    limits.result_bytes:
      means: Largest result.
      default: inherited

- heading: '### Approval'
  under: tools.NAME.approval
  about: 'Who decides on calls, which every tool has to say. Only `approval: none` makes a tool ungated; a missing, empty or false value is an error.'
  keys:
    roles: Roles that an approver must hold, all of them. Give this, `any_of` or both. A role can be [computed](policy.md#the-right-person), as in `{args.repo}-owners`.
    any_of: Roles of which an approver must hold one.
    exclude: 'CEL for the people who have no say, by subject, name, login or email address: `[preview.author]`.'
    escalate: Steps that let more people decide on a call that waits.
    escalate[].after: The time since the call was asked for.
    escalate[].any_of: Roles whose holders may then decide too.
    escalate[].slack_channel:
      means: Where they are told in Slack.
      default: the call's own
    escalate[].mattermost_channel:
      means: Where they are told in Mattermost.
      default: the call's own
    require_reason: Adds the required argument `nodgate_reason`, which approvers see and the backend does not get.
    amend: Lets an approver [change a call](policy.md#amend-a-call). Without it, nobody can.
    amend.fields: Dotted paths of the arguments that may change, or `"*"` for all.
    amend.when: A CEL condition on `amended`, `args`, `caller` and `preview` that the change has to meet.
    observe: Runs calls without a person, and records how many they would have needed.
    quorum: Distinct people who must approve. With 0 the call is still an intent, but runs without a person.
    allow_self: Lets a person approve their own agent's call, through an approver client.
    decide_within: Time that people have to decide.
    run_within: Time from the last approval until an executor claims the call.
    max_allow: The longest that an approver may [allow calls in advance](laptop.md#allow-calls-for-a-while). Without it, they may not.
    one_from_each: Roles that must each be held by a different approver. The quorum rises to their number.
    require_user: Refuses callers whose token names no person.
    repeatable: Judges an identical call like the first. Otherwise a repeat within the hour needs a person, even at quorum 0.
    step_up: Each approval takes a passkey or a fresh sign-in.

- heading: '### Rules'
  under: tools.NAME.approval.rules[]
  about: Exceptions, of which the first that matches applies. See [policy](policy.md).
  keys:
    when: A CEL condition on `args`, `caller`, `preview` and `now`. An error refuses the call.
    name:
      means: What approvers and the audit log call the rule.
      default: '`rule N`'
    refuse: Refuses the call with this message. The rule then takes only `when` and `name`.
    quorum:
      means: Replaces the quorum.
      default: the tool's, and at least 1
    roles:
      means: With `any_of`, who decides instead. A rule that has either drops the tool's `roles`, `any_of` and `escalate`.
      default: the tool's
    any_of:
      means: As for the tool.
      default: the tool's
    exclude: People who are excluded besides the tool's.
    escalate:
      means: Replaces those steps, and takes the same keys.
      default: the tool's
    one_from_each:
      means: Replaces that list.
      default: the tool's
    step_up:
      means: Replaces that setting.
      default: the tool's

- heading: '### Preview'
  under: tools.NAME.preview
  about: Fetches the target's state when the call is asked for, and again before it runs. It needs a gated tool. It also takes the keys of [a request](#requests), goes to the tool's backend, and sends only the arguments that it names.
  keys:
    fields:
      means: Dotted paths of the fields that are bound into the decision. An answer that lacks one refuses the call.
      default: the whole body
    optional: Those of `fields` that an answer may lack. They are then bound as absent.
    absent: 'The statuses, such as `404`, which say that the target does not exist. That is then bound, as `{"absent": true}`.'
    compute: Fields to add to the answer before `fields` and `show` pick from it, each a CEL expression on `body`, `status`, `args` and `caller`.
    show: Fields that are displayed but not bound, such as a balance.
    if_match: 'Sends the ETag of the second fetch with the call, as `If-Match`, or `If-None-Match: *` if the target is absent.'
    tool: 'Under `expose`, instead of `request`: the upstream''s own name of a tool that changes nothing. It need not be exposed.'
    arguments: 'That tool''s arguments, each a CEL expression on `args` and `caller`: `{path: args.path}`.'
    bind_error: Binds that tool's error, such as a file that does not exist yet, as the state. Otherwise an error refuses the call.

- heading: '### Jobs'
  under: tools.NAME.poll
  about: Follows a [job](http-apis.md#follow-a-job) that the backend makes of the call. It needs a gated tool. It also takes the keys of [a request](#requests), goes to the tool's backend, and sends only the arguments that it names.
  keys:
    when: A CEL condition on a successful answer's `status`, `headers` and `body`, which says that it is a job.
    id: CEL on that answer for the job's ID, which `request` reads as `job.id`.
    url: 'Instead of `request`: CEL on that answer for a URL to GET, such as `headers.location`. It has to be on the backend''s host.'
    succeeded: A CEL condition on the `body` and `status` of an answer about the job.
    failed: A condition that shows that the job ended without effect.
    errored: A condition that shows that it ended badly, and may have done part of its work.
    message: What the agent is told of a job that did not succeed, with CEL in braces.
    every: The shortest pause between looks. It grows with the job's age, up to a minute.
    for: How long the job may take before its outcome is `unknown`.

- heading: '### Reconciling'
  under: tools.NAME.reconcile
  about: A look-up that settles an `unknown` or `errored` outcome. Only a 2xx answer counts, or one under `absent`. It needs a gated tool. It also takes the keys of [a request](#requests), goes to the tool's backend, and sends only the arguments that it names.
  keys:
    absent: The statuses, such as `404`, on which `succeeded` is tried too.
    tool: 'Under `expose`, instead of `request`: as for a preview. A tool error settles nothing.'
    arguments: That tool's arguments, each a CEL expression on `args`, `caller` and `intent`.
    succeeded: A CEL condition on `body`, `status` and the request's variables that proves the effect.
    failed: A condition that proves that there was no effect, and will be none.

- heading: '## Named budgets'
  under: budgets.NAME
  about: Budgets that tools [share](policy.md#share-a-budget), by name. Each counts within a tenant, across the tools that name it.
  keys:
    max: The most that the window may hold.
    per: The window.
    by: 'Whose budget it is: `caller`, `tenant`, or each value of a CEL expression that every one of its tools can evaluate.'
    was: The budgets whose spending this one [takes over](policy.md#rename-a-tool-or-rework-a-budget). New spending is counted with the first.
    was[].tool: The first name of the tool whose own budget it was. Without `tool` or `budget`, it is where `was` is written.
    was[].budget: The name that it had, if it was a named budget.
    was[].sum: Its `sum`, exactly as it was written, if it was a tool's own and had one.
    was[].by: Its `by`, exactly as it was written.

- heading: '## Rate limits'
  under: rate_limits.NAME
  about: Limits by name. Each counts per tenant and caller, across the tools that name it and across replicas.
  keys:
    calls: Calls that the window may hold.
    per: The sliding window.

- heading: '## Directory'
  under: directory
  about: A look-up, made for the caller and each approver before a gated call runs. It also takes the keys of [a request](#requests).
  keys:
    backend: The name of one of the backends.
    check: A CEL condition on `body`, `status`, `principal` and `roles`, the ones that the principal needs.

- heading: '## Slack'
  under: slack
  about: Cards with buttons in a [Slack](chat.md#slack) workspace. Only the approver service expands the secrets of Slack, Mattermost and webhooks.
  keys:
    bot_token: The app's bot token.
    signing_secret: Verifies callbacks to `POST /slack/interactions`. This or `app_token` is needed.
    app_token: An app-level token with `connections:write`, for Socket Mode.
    api_url: Where Slack's methods are. A URL without a path gets `/api/`.
    team: The workspace's ID. People from any other decide nothing, unless it is in the same [Enterprise Grid](chat.md#slack).
    tenant: Whose requests are shown. Optional if the issuers have one tenant.
    channel: The ID of the channel that cards go to, unless their tool names another.
    remind_before: How long before expiry a reminder goes out, for waits of at least twice this. `0s` sends none.
    approvers: People who may decide without linking their account, by user ID.
    approvers.NAME.subject: The person's [subject](identity.md#the-principal), or their Okta login.
    approvers.NAME.name:
      means: What to call the person.
      default: their name in chat
    approvers.NAME.email: Their address, for requests that name the approvers.
    approvers.NAME.roles: The roles that the person holds in chat.

- heading: '## Mattermost'
  under: mattermost
  about: Cards with buttons on a Mattermost server. It also takes `tenant`, `channel`, `remind_before` and `approvers`, as [Slack](#slack) does.
  keys:
    url: The server's address.
    bot_token: A bot account's access token.

- heading: '## Webhooks'
  under: webhooks.NAME
  about: 'Outgoing events and incoming decisions, by name: letters, digits, `_` and `-`.'
  keys:
    tenant: Whose requests are shown. Optional if the issuers have one tenant.
    url: 'Where events go: https, or http on loopback.'
    secret: The `whsec_` key that signs them. Needed with `url`, except for Teams.
    format: '`events` is JSON events, and `teams` is Adaptive Cards.'
    relay: Takes decisions from a bot at `POST /webhooks/NAME/decisions`.
    relay.secret: The `whsec_` key that the bot signs with. Whoever has it can decide as any of `approvers`.
    relay.approvers: People who may decide, by the bot's user ID, with the keys of [Slack's](#slack).

- heading: '## Checkpoints'
  under: checkpoints
  about: Where the audit service sends the log's [checkpoints](audit.md#checkpoints), outside NATS.
  keys:
    file: A file that gains a line for each checkpoint.
    url: A webhook that is posted each checkpoint, as text. Plain `http` is for loopback only.
    headers: Headers for the webhook.
    every: How often a changed checkpoint is sent.

- heading: '## Test file'
  file: test
  text: |
    [`nodgate test`](cli.md#test) reads `nodgate.test.yaml`, whose schema is [`schemas/test.schema.json`](../schemas/test.schema.json).
  keys:
    config: The configuration, relative to this file. `-c` replaces it.
    env: Variables to read it with, which replace the environment's.
    cases: The calls to judge.
    cases[].name: What a difference calls the case.
    cases[].tool: The tool that is called.
    cases[].arguments: The call's arguments.
    cases[].preview: The backend's answer to the preview. It is required if the verdict can depend on it.
    cases[].preview_status: The status of that answer, if it is not a success.
    cases[].at: The time of the call. It is required if a rule reads `now`.
    cases[].repeat: An identical call has just succeeded.
    cases[].caller:
      means: Who makes the call.
      default: an agent with the tool's roles
    cases[].caller.subject: The caller's subject.
    cases[].caller.roles: The roles that it holds.
    cases[].caller.kind: What kind of caller it is.
    cases[].caller.tenant: Its tenant.
    cases[].caller.client: The client that its token was issued to.
    cases[].caller.name: Its display name.
    cases[].caller.email: Its email address.
    cases[].caller.claims: What expressions see in `caller.claims`.
    cases[].caller.agent: The name that the agent gives itself.
    cases[].caller.project: The directory that the agent works in.

- heading: '### What a case expects'
  file: test
  under: cases[].expect
  about: What the policy should say, which every case needs. Only what is given is compared, and lists of people in any order.
  keys:
    verdict: What becomes of the call.
    code:
      means: A refusal's code.
      default: '`refused_by_rule`'
    message: A part of a refusal's message.
    rule: The name of the rule that matches, or `""` for none.
    summary: The line that approvers see.
    quorum: How many people must approve.
    observed: For an observed tool, how many would have to.
    roles: The roles that an approver must hold, all of them.
    any_of: The roles of which an approver must hold one.
    one_from_each: The roles that must each be held by a different approver.
    exclude: The people who have no say.
    escalate: The steps that let more people decide.
    escalate[].after: The time since the call was asked for.
    escalate[].any_of: The roles whose holders may then decide too.
    step_up: Whether each approval takes step-up.
    request: The method, with the path below `base_url`.
    headers: Some of the request's headers.
    body: The whole body, as an object.
    body_text: The whole body, as text.
