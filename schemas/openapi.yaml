openapi: 3.1.0
info:
  title: nodgate
  version: "1"
  description: >-
    The HTTP API for people, their tools, and programs that call tools without MCP.
    The operations that can answer 307 are the mcp service's, and are also served under /mcp, as in /mcp/v1/intents.
  license: {name: Apache-2.0, identifier: Apache-2.0}
security: [{bearer: []}]
paths:
  /v1/intents:
    get:
      operationId: listIntents
      summary: List the intents that you asked for, may decide on or administer
      description: Open and unknown intents come first. A page can be short or empty and still have a next one.
      parameters:
        - {name: status, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - {name: tool, in: query, schema: {type: string}}
        - {name: prefix, in: query, description: The start of an ID., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - &cursor {name: cursor, in: query, description: The next of an earlier answer., schema: {type: string}}
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/IntentList"}}}
        default: &problem
          description: 400 bad input, 401 bad token or step-up needed (RFC 9470), 403 not allowed, 404 not found or not yours, 409 wrong state or digest, 413 too large, 429 too many, 503 unavailable.
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    post:
      operationId: call
      summary: Call a tool
      description: An identical call joins the intent that is open. An ungated tool runs at once, and makes no intent.
      parameters:
        - &wait
          name: wait
          in: query
          description: How long to wait for the intent to end, up to 10m. With it, an amended intent's successor is answered in its place.
          schema: {type: string, examples: [30s]}
        - {name: Idempotency-Key, in: header, description: The same key always gives the same intent. Another call under it gets 409., schema: {type: string, maxLength: 255}}
        - {name: Nodgate-Agent, in: header, description: "The program that the caller says it is, percent-encoded.", schema: {type: string}}
        - {name: Nodgate-Project, in: header, description: "The directory that it says it works in, percent-encoded.", schema: {type: string}}
        - {name: traceparent, in: header, schema: {type: string}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CallRequest"}}}
      responses: &called
        "200": &standing
          description: The intent as it stands now.
          content: {application/json: {schema: {$ref: "#/components/schemas/Intent"}}}
        "307":
          description: This process does not run the mcp service. Send the same request, with its token, to the path under /mcp.
          headers: {Location: {schema: {type: string, format: uri-reference}}}
        default: *problem
  /v1/intents/{id}:
    get:
      operationId: getIntent
      summary: Read one intent, or wait for it to end
      description: Only a request with wait is the mcp service's.
      parameters:
        - &anID {name: id, in: path, required: true, schema: {type: string}}
        - *wait
      responses: *called
  /v1/intents/{id}/withdrawal:
    post:
      operationId: withdraw
      summary: Take back one of your calls that has not started to run
      description: If it is too late, the answer's status is not withdrawn.
      parameters: &id [*anID]
      responses: *called
  /v1/intents/{id}/report:
    post:
      operationId: report
      summary: Say what came of one of your permitted calls
      description: The same report can be sent again, and another cannot.
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
      responses: *called
  /v1/intents/{id}/decisions:
    post:
      operationId: decide
      summary: Approve, deny or amend a pending intent
      description: A token counts as step-up if its auth_time and acr meet its issuer's step_up.
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/DecisionRequest"}}}
      responses: &intent
        "200": *standing
        default: *problem
  /v1/intents/{id}/resolutions:
    post:
      operationId: resolve
      summary: Say what became of an intent whose outcome is unknown or errored
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ResolutionRequest"}}}
      responses: *intent
  /v1/plans/{id}:
    get:
      operationId: getPlan
      summary: Read a plan, with its steps and totals
      description: Agents make plans with the MCP tool plan_intents. A step that you have no say in shows only the status and code of its outcome.
      parameters: *id
      responses: &plan
        "200":
          description: The plan as it stands now.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: *problem
  /v1/plans/{id}/decisions:
    post:
      operationId: decidePlan
      summary: Vote on each step of a plan that you have a say in
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PlanDecisionRequest"}}}
      responses: *plan
  /v1/grants:
    post:
      operationId: grant
      summary: Approve one exact call before it is made
      description: It counts as your vote on the first such call within five minutes.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/GrantRequest"}}}
      responses:
        "200":
          description: What was granted or, after a dry run, would be.
          content: {application/json: {schema: {$ref: "#/components/schemas/Granted"}}}
        default: *problem
  /v1/allowances:
    get:
      operationId: listAllowances
      summary: List the standing votes in force
      description: Your own, or with the role Nodgate.Admin everyone's.
      responses: &allowances
        "200":
          description: The allowances in force.
          content: {application/json: {schema: {$ref: "#/components/schemas/AllowanceList"}}}
        default: *problem
    post:
      operationId: allow
      summary: Approve a subject's matching calls of a tool for a while
      description: The tool's approval.max_allow must permit it.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/AllowRequest"}}}
      responses:
        "200":
          description: The allowance.
          content: {application/json: {schema: {$ref: "#/components/schemas/Allowance"}}}
        default: *problem
  /v1/allowances/{id}:
    delete:
      operationId: disallow
      summary: Revoke an allowance, and stop the calls that it approved and that have not started
      parameters: *id
      responses: *allowances
  /v1/accounts:
    get:
      operationId: listAccounts
      summary: List your accounts at the backends where people connect their own
      responses: &accounts
        "200":
          description: One for each such backend.
          content:
            application/json:
              schema:
                type: object
                required: [accounts]
                properties:
                  accounts:
                    type: array
                    items:
                      type: object
                      required: [backend, status, url]
                      properties:
                        backend: {type: string}
                        status: {enum: [connected, lapsed, not_connected]}
                        name: {type: string}
                        connected_at: {type: string, format: date-time}
                        url: {type: string, format: uri, description: The page on which you connect it.}
        default: *problem
  /v1/accounts/{backend}:
    delete:
      operationId: removeAccount
      summary: Remove your account at a backend
      parameters: &backend [{name: backend, in: path, required: true, schema: {type: string}}]
      responses: *accounts
  /v1/accounts/{backend}/links:
    post:
      operationId: linkToAccount
      summary: Get a link to the page on which you connect an account
      description: It signs its person in where a link to the inbox would.
      parameters: *backend
      responses:
        "200":
          description: The link, with an expiry if it signs in.
          content:
            application/json:
              schema:
                type: object
                required: [url]
                properties: {url: {type: string, format: uri}, expires_at: {type: string, format: date-time}}
        default: *problem
  /v1/inbox/links:
    post:
      operationId: linkToInbox
      summary: Get a link to the web inbox
      description: Takes a person's token from an approver client. Unless its issuer has sign_in, the link signs that person in, once.
      responses:
        "200":
          description: The link, with an expiry if it signs in.
          content:
            application/json:
              schema:
                type: object
                required: [url]
                properties: {url: {type: string, format: uri}, expires_at: {type: string, format: date-time}}
        default: *problem
  /v1/logins:
    get:
      operationId: listLogins
      summary: List the issuers with which a command line can sign in
      security: []
      responses:
        "200":
          description: Those that have sign_in.cli_client_id.
          content:
            application/json:
              schema:
                type: object
                required: [logins]
                properties:
                  logins:
                    type: array
                    items:
                      type: object
                      required: [issuer, client_id, scopes, token]
                      properties:
                        issuer: {type: string}
                        client_id: {type: string}
                        scopes: {type: array, items: {type: string}}
                        optional_scopes: {type: array, items: {type: string}, description: To ask for if the provider lists them.}
                        params: {type: object, additionalProperties: {type: string}, description: More parameters of the sign-in.}
                        redirect_uri: {type: string, description: "On loopback. Without a port, any will do."}
                        token: {enum: [auto, access, id], description: "Which of the issuer's tokens to present. With auto, the access token if it is for one of audiences."}
                        audiences: {type: array, items: {type: string}}
                        acr: {type: array, items: {type: string}, description: What to ask for when stepping up.}
        default: *problem
    post:
      operationId: signIn
      summary: Audit a command line's sign-in, and say whom its token stands for
      responses: &identity
        "200":
          description: It is on record.
          content:
            application/json:
              schema:
                type: object
                required: [tenant, subject, kind, roles]
                properties:
                  tenant: {type: string}
                  subject: {type: string}
                  name: {type: string}
                  client: {type: string}
                  kind: {enum: [person, agent, app]}
                  roles: {type: array, items: {type: string}}
        default: *problem
  /v1/logins/current:
    delete:
      operationId: signOut
      summary: Audit a command line's sign-out
      description: The token stays good until it expires.
      responses: *identity
  /v1/halts:
    get:
      operationId: listHalts
      summary: List the halts in force
      description: Takes the role Nodgate.Admin.
      parameters:
        - {name: subject, in: query, description: "Only those on this subject, name or email address.", schema: {type: string}}
      responses: &halts
        "200":
          description: The halts in force.
          content: {application/json: {schema: {$ref: "#/components/schemas/HaltList"}}}
        default: *problem
    post:
      operationId: halt
      summary: Stop the calls of a tool, a caller or the whole tenant
      description: Takes the role Nodgate.Admin. Sending it again returns the same halt, to which a new reason is added.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/HaltRequest"}}}
      responses:
        "200":
          description: No matching attempt passes its final check from now on.
          content: {application/json: {schema: {$ref: "#/components/schemas/Halted"}}}
        default: *problem
  /v1/halts/{id}:
    delete:
      operationId: resume
      summary: Lift a halt
      description: Takes a person with the role Nodgate.Admin.
      parameters: *id
      responses: *halts
  /v1/revocations:
    post:
      operationId: revoke
      summary: Void a principal's earlier tokens, intents and decisions
      description: Takes the role Nodgate.Admin.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}
      responses:
        "200":
          description: It is in force.
          content: {application/json: {schema: {$ref: "#/components/schemas/Revoked"}}}
        default: *problem
  /v1/tools:
    get:
      operationId: listTools
      summary: List every tool with its policy, and the definitions that await review
      description: Takes the role Nodgate.Admin or Nodgate.Audit.
      responses:
        "200":
          description: The inventory, as it stands for your tenant.
          content: {application/json: {schema: {$ref: "#/components/schemas/Inventory"}}}
        default: *problem
  /v1/replay/calls:
    get:
      operationId: listStoredCalls
      summary: Read your tenant's calls of a period, for a replay
      description: Takes a person with the role Nodgate.Admin or Nodgate.Audit, through an approver client. Each page is audited.
      parameters:
        - {name: from, in: query, schema: {type: string, format: date-time}}
        - {name: until, in: query, schema: {type: string, format: date-time}}
        - *cursor
      responses:
        "200":
          description: A page, which can be empty and still have a next one.
          content: {application/json: {schema: {$ref: "#/components/schemas/StoredCalls"}}}
        default: *problem
  /v1/tools/acceptances:
    post:
      operationId: acceptTool
      summary: Accept one exact definition of an upstream's tool, for your tenant
      description: Takes a person with the role Nodgate.Admin, through an approver client.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Acceptance"}}}
      responses:
        "200":
          description: It is accepted.
          content: {application/json: {schema: {$ref: "#/components/schemas/Acceptance"}}}
        default: *problem
  /v1/audit/tail:
    get:
      operationId: tailAudit
      summary: Read your tenant's latest audit entries, or those after a cursor
      description: Takes the role Nodgate.Audit. With a cursor, an answer can hold somewhat more than limit.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - *cursor
        - {name: wait, in: query, description: "How long to wait for an entry after the cursor, up to 45s.", schema: {type: string, default: 0s}}
      responses:
        "200":
          description: Entries, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditTail"}}}
        default: *problem
  /v1/audit/entries:
    get:
      operationId: searchAudit
      summary: Search your tenant's audit entries
      description: Takes the role Nodgate.Audit. A page can be short or empty and still have a next one.
      parameters:
        - &auditIntent {name: intent, in: query, description: "An ID, or its first 8 characters or more.", schema: {type: string}}
        - {name: principal, in: query, description: "A subject that acted, or that the entry is about.", schema: {type: string}}
        - {name: alias, in: query, description: Another subject of the same principal., schema: {type: string}}
        - &auditTool {name: tool, in: query, schema: {type: string}}
        - {name: event, in: query, description: "One or more, with commas.", schema: {type: string}}
        - &auditVerdict {name: verdict, in: query, schema: {enum: [approve, deny, amend]}}
        - &auditOutcome {name: outcome, in: query, schema: {$ref: "#/components/schemas/Status"}}
        - &auditFrom {name: from, in: query, description: "RFC 3339, a time, date or month in UTC, or an age such as 7d.", schema: {type: string}}
        - &auditUntil {name: until, in: query, description: "As from, but exclusive.", schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
        - *cursor
      responses:
        "200":
          description: Entries, newest first. next is empty after the last page.
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditTail"}}}
        default: *problem
  /v1/reports/calls:
    get:
      operationId: reportCalls
      summary: List who asked for and who decided each call
      description: Takes the role Nodgate.Audit in person, and is itself audited. A page can be short or empty and still have a next one.
      parameters:
        - {name: q, in: query, description: "Words in a call's summary, arguments or IDs. Exact matches come first.", schema: {type: string, maxLength: 200}}
        - {name: principal, in: query, description: "A name, an email address or a subject.", schema: {type: string}}
        - *auditIntent
        - *auditTool
        - *auditVerdict
        - *auditOutcome
        - *auditFrom
        - *auditUntil
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 2500, default: 100}}
        - *cursor
      responses:
        "200":
          description: Calls, newest first. next is empty after the last page.
          content: {application/json: {schema: {$ref: "#/components/schemas/CallReport"}}}
        default: *problem
  /v1/reports/overview:
    get:
      operationId: reportOverview
      summary: Add up each tool's gated calls
      description: Takes the role Nodgate.Audit in person.
      parameters: [*auditTool, *auditFrom, *auditUntil]
      responses:
        "200":
          description: Figures for each tool, and the rules that people always approve within seconds.
          content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}
        default: *problem
  /v1/reports/people:
    get:
      operationId: findPerson
      summary: Find the subject that a name stands for
      description: Takes the role Nodgate.Audit. A name that several people have is refused.
      parameters: [{name: name, in: query, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The person, or with unseen those who come close.
          content: {application/json: {schema: {$ref: "#/components/schemas/Meant"}}}
        default: *problem
  /v1/audit/export:
    get:
      operationId: exportAudit
      summary: Download the log, with other tenants' entries as hashes
      description: Takes the role Nodgate.Audit. The export is complete only if its last line is a checkpoint.
      parameters:
        - {name: origin, in: query, description: An origin that a restore closed., schema: {type: string}}
      responses:
        "200":
          description: Seals and entries, and then the checkpoint.
          content: {application/jsonl: {schema: {type: string}}}
        default: *problem
  /v1/audit/receipts/{id}:
    get:
      operationId: getReceipt
      summary: Get the proof of an intent's entries
      description: Takes the role Nodgate.Audit.
      parameters: *id
      responses: &receipt
        "200":
          description: What nodgate audit verify checks.
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        default: *problem
  /v1/audit/evidence/{id}:
    get:
      operationId: getEvidence
      summary: Get a receipt with the arguments, preview, approvers' names and policy text
      description: Takes the role Nodgate.Audit, and is itself audited.
      parameters: *id
      responses: *receipt
  /v1/audit/checkpoint:
    get:
      operationId: getCheckpoint
      summary: Get the log's latest checkpoint
      description: Takes the role Nodgate.Audit.
      responses:
        "200":
          description: A signed note.
          content: {application/json: {schema: {type: object, required: [checkpoint], properties: {checkpoint: {type: string}}}}}
        default: *problem
  /v1/audit/key:
    get:
      operationId: getAuditKey
      summary: Get the keys that verify the log
      security: []
      responses:
        "200":
          description: One key a line, newest first.
          content: {text/plain: {schema: {type: string}}}
        default: *problem
  /healthz:
    get:
      operationId: health
      summary: Whether the process is alive
      security: []
      responses: &probe
        "200":
          description: It is.
          content: {text/plain: {schema: {type: string}}}
        default: *problem
  /readyz:
    get:
      operationId: readiness
      summary: Whether the process is ready for requests
      security: []
      responses: *probe
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, bearerFormat: JWT}
  schemas:
    Status: {enum: [pending, approved, running, succeeded, permitted, failed, errored, unknown, denied, amended, expired, withdrawn, refused]}
    Acceptance:
      type: object
      required: [backend, tool, hash]
      properties:
        backend: {type: string}
        tool: {type: string, description: The upstream's own name for it.}
        hash: {type: string}
    Inventory:
      type: object
      required: [tools, changes, upstreams]
      properties:
        tools:
          type: array
          items:
            type: object
            required: [name, backend, state]
            properties:
              name: {type: string}
              backend: {type: string}
              state: {enum: [served, withheld, unusable]}
              problem: {type: string, description: Why the tool is unusable.}
              owner: {type: string}
              roles: {type: array, items: {type: string}}
              approval:
                type: object
                properties:
                  roles: {type: array, items: {type: string}}
                  any_of: {type: array, items: {type: string}}
                  exclude: {type: string, description: CEL as it is written.}
                  escalations: &escalations
                    type: array
                    description: Who else may decide once a call has waited for after.
                    items: {type: object, properties: {after: {type: string}, any_of: {type: array, items: {type: string}}, reached: {type: boolean}}}
                  amendable: {type: array, items: {type: string}}
                  quorum: {type: integer}
                  allow_self: {type: boolean}
                  observe: {type: boolean, description: Calls run without these people.}
                  rules: {type: integer}
              permit: {type: boolean, description: The tool has no backend.}
              ungated: {type: boolean}
              limits: {type: array, items: {type: string}}
              unlimited: {type: boolean, description: The tool has neither a rate limit nor a budget.}
        changes:
          type: array
          items:
            type: object
            required: [backend, tool, hash, withholds, offered]
            properties:
              backend: {type: string}
              tool: {type: string}
              hash: {type: string}
              withholds: {type: array, items: {type: string}}
              trusted: {type: object, description: Absent for a new tool.}
              offered: {type: object}
        upstreams:
          type: array
          items:
            type: object
            required: [name, hidden]
            properties:
              name: {type: string}
              problem: {type: string}
              hidden: {type: array, items: {type: string}}
    Intent:
      type: object
      description: For a call of an ungated tool, id, digest and url are empty, and expires_at means nothing.
      required: [id, status, digest, expires_at, url, tool, arguments, caller, requested_at, approval, decisions, history]
      properties:
        id: &text {type: string}
        status: &status {$ref: "#/components/schemas/Status"}
        digest: {type: string, description: Names this exact call. A decision has to quote it.}
        expires_at: {type: string, format: date-time, description: "The deadline to decide or to run. Once permitted, the caller's deadline to act."}
        url: {type: string, format: uri-reference}
        audit_id: {type: string, description: The audit entry that ended the intent.}
        tool: *text
        arguments: &arguments {type: object, description: Numbers are exact and may not fit a double.}
        summary: &summary {type: string, description: One line from the tool's template. It can hold an agent's text.}
        why: &why {type: string, description: "The agent's own reason, where the tool requires one."}
        preview: &preview {type: object, description: The target's state. It is bound into the digest.}
        shown: &shown {type: object, description: More of the target's state. It is not bound.}
        account:
          type: object
          description: The caller's own account that the call runs under. It is bound into the digest.
          required: [backend, id]
          properties: {backend: {type: string}, id: {type: string}, name: {type: string}}
        caller: &party {$ref: "#/components/schemas/Party"}
        requested_at: &time {type: string, format: date-time}
        unattended_since: {type: string, format: date-time, description: Set for a pending intent whose caller no longer waits for it.}
        halted: {type: string, description: Set for a waiting intent that a halt covers. Approving it now would end it as refused.}
        vote_helps: {type: boolean, description: "Set if you have a vote left, and false if the approvals that are missing are for roles which you lack."}
        approval: &approval
          type: object
          required: [roles, quorum, allow_self]
          properties:
            roles: &texts {type: array, items: *text}
            any_of: *texts
            exclude: {type: array, items: *text, description: The people who have no say.}
            escalations: *escalations
            amendable: {type: array, items: *text, description: 'The arguments that an approver may change, or "*".'}
            observed: {type: integer, description: "For a tool that is only observed, how many people the call would have needed."}
            quorum: {type: integer}
            one_from_each: *texts
            allow_self: {type: boolean}
            step_up: {type: boolean}
            rule: {type: string, description: The name of the rule that matched.}
            when: {type: string, description: That rule's condition.}
        needed:
          type: object
          description: Who has yet to approve a pending intent.
          required: [people]
          properties:
            people: {type: integer}
            one_from_each: {type: array, items: *text, description: Roles that no approval so far stands for.}
        repeat:
          type: object
          description: The identical call that came before. Without id and ended_at, the gateway has lost the keys to its earlier calls, and cannot tell whether there was one.
          required: [status]
          properties: {id: *text, status: *status, ended_at: *time}
        step:
          type: object
          description: The intent's place in a plan, counted from 1.
          required: [plan, number, of]
          properties: {plan: *text, number: {type: integer}, of: {type: integer}, left_out: {type: boolean}}
        amends: {type: string, description: The intent that an approver changed into this one.}
        changes:
          type: array
          description: With amends, the arguments that differ. One that was added has no from, and one that was removed no to.
          items: {type: object, required: [name], properties: {name: *text, from: {}, to: {}}}
        successor: {type: string, description: The intent that takes the place of an amended one.}
        report: {$ref: "#/components/schemas/Report"}
        decisions:
          type: array
          items:
            type: object
            required: [verdict, by, channel, at]
            properties: {verdict: &verdict {enum: [approve, deny, amend]}, by: *party, channel: *text, reason: *text, at: *time}
        resolutions:
          type: array
          items:
            type: object
            required: [outcome, by, reason]
            properties: {outcome: &finding {enum: [succeeded, failed]}, by: *party, reason: *text}
        outcome: {$ref: "#/components/schemas/Outcome"}
        history:
          type: array
          items:
            type: object
            required: [event, status, at]
            properties:
              event:
                enum: [requested, decided, escalated, votes_voided, withdrawn, expired, refused, claimed, accepted, job_ended, answered,
                  answered_late, reported, reconciled, resolved, restored, unreadable]
              status: *status
              at: *time
              by: *text
    Plan:
      type: object
      required: [id, status, digest, expires_at, url, title, steps, totals]
      properties:
        id: {type: string, description: That of its first step.}
        status: *status
        digest: {type: string, description: Names the steps that have not been left out. A decision has to quote it.}
        expires_at: *time
        url: {type: string, format: uri}
        title: {type: string, description: The agent's own words.}
        steps: {type: array, items: {$ref: "#/components/schemas/Intent"}}
        totals:
          type: array
          description: What budgets sum, over the steps that are kept.
          items:
            type: object
            required: [of, sum, amount, steps]
            properties:
              of: {type: string, description: A tool or a named budget.}
              sum: {type: string, description: The expression that is added up.}
              for: {type: string, description: "The value of the budget's by, where that is an expression."}
              amount: {type: string, description: In plain decimal.}
              steps: {type: integer}
    Party:
      type: object
      required: [tenant, subject, kind]
      properties:
        tenant: *text
        subject: *text
        name: *text
        client: *text
        kind: {enum: [person, agent, app]}
        agent: {type: string, description: The program that a caller says it is.}
        project: {type: string, description: The directory that it says it works in.}
    Outcome:
      type: object
      required: [status]
      properties:
        status: *status
        code: *text
        message: *text
        detail: {type: string, description: What the backend said went wrong. Only administrators get it.}
        http_status: {type: integer}
        result:
          type: object
          properties:
            json: {}
            text: {type: string, description: A body that is not JSON.}
            binary: {type: string, contentEncoding: base64, description: One that is not text either.}
            media_type: *text
            mcp: {type: boolean, description: json is an upstream's whole tool result.}
            dropped: {type: boolean, description: The body was too large or could not be read.}
    IntentList:
      type: object
      required: [intents, next]
      properties:
        intents: {type: array, items: {$ref: "#/components/schemas/Intent"}}
        next: {type: string, description: Empty after the last page.}
        settings: {type: string, description: Changes with any setting of the configuration. Only people get it.}
    CallRequest:
      type: object
      required: [tool]
      additionalProperties: false
      properties: {tool: *text, arguments: *arguments}
    Report:
      type: object
      description: What a permit's caller says came of it.
      required: [exit_code]
      additionalProperties: false
      properties: {exit_code: {type: integer}}
    DecisionRequest:
      type: object
      required: [verdict, digest]
      additionalProperties: false
      properties:
        verdict: *verdict
        digest: *text
        reason: &reason {type: string, maxLength: 1000}
        arguments: {type: object, description: "With amend, the whole new arguments. The answer names the successor."}
    PlanDecisionRequest:
      type: object
      required: [verdict, digest]
      additionalProperties: false
      properties:
        verdict: {enum: [approve, deny]}
        digest: {type: string, description: The plan's as it was shown.}
        reason: *reason
        leave_out: {type: array, items: *text, description: The IDs of steps that an approval takes out.}
    ResolutionRequest:
      type: object
      required: [outcome, reason]
      additionalProperties: false
      properties: {outcome: *finding, reason: *reason}
    GrantRequest:
      type: object
      required: [tool, arguments, subject]
      additionalProperties: false
      properties:
        tool: *text
        arguments: *arguments
        subject: &whom {type: string, maxLength: 512, description: "A subject, name or email address, in any letter case. One that fits several is refused."}
        reason: *reason
        dry_run: {type: boolean, description: "Shows what would be granted, and grants nothing."}
        digest: {type: string, description: From a dry run. Nothing is granted if the call or its preview has changed since.}
    Granted:
      type: object
      description: A dry run has no id and no expires_at.
      required: [tool, arguments, approval, subject, digest]
      properties:
        id: *text
        tool: *text
        arguments: *arguments
        summary: *summary
        why: *why
        preview: *preview
        shown: *shown
        approval: *approval
        subject: *text
        name: &name {type: string, description: That of the person whom the subject stands for.}
        never_seen: &neverSeen {type: boolean, description: Nobody matched. The directive holds for exactly this subject.}
        near: &near
          type: array
          description: With never_seen, those who come close.
          items: {type: object, required: [subject], properties: {subject: *text, name: *text}}
        digest: *text
        expires_at: *time
    HaltRequest:
      type: object
      description: With neither tool nor subject, it halts the tenant.
      required: [reason]
      additionalProperties: false
      properties:
        tool: *text
        subject: *whom
        reason: *reason
        gateway: &gateway {type: boolean, description: "The halt is for every tenant, and only an operator can give or lift it."}
    Halted:
      type: object
      required: [id, tenant, reason, by, at, under_way]
      properties:
        id: *text
        tenant: *text
        tool: *text
        subject: *text
        alias: &alias {type: string, description: "The person's other subject, such as an Okta login. The directive covers it too."}
        name: *name
        never_seen: *neverSeen
        near: *near
        reason: *text
        by: *text
        at: *time
        gateway: *gateway
        under_way: &underWay
          type: array
          description: Intents that were already running, and may still have an effect.
          items: {type: object, required: [id, tool, caller], properties: {id: *text, tool: *text, caller: *text}}
    HaltList:
      type: object
      required: [halts]
      properties:
        "on": {type: string, description: "The subject that was asked for, if one was."}
        halts:
          type: array
          items:
            type: object
            required: [id, reason, by, at]
            properties: {id: *text, tool: *text, subject: *text, alias: *alias, reason: *text, by: *text, at: *time, gateway: *gateway}
    Revocation:
      type: object
      required: [subject, reason]
      additionalProperties: false
      properties: {subject: *whom, reason: *reason}
    Revoked:
      type: object
      required: [tenant, subject, reason, at, under_way]
      properties: {tenant: *text, subject: *text, alias: *alias, name: *name, never_seen: *neverSeen, near: *near, reason: *text, at: *time, under_way: *underWay}
    AllowRequest:
      type: object
      required: [tool, when, for]
      additionalProperties: false
      properties:
        tool: *text
        when: {type: string, maxLength: 2000, description: A CEL condition on the call.}
        for: {type: string, description: "A duration, such as 1h."}
        subject: {type: string, maxLength: 512, description: "Whose calls, by subject, name or email address. Your own by default."}
    Allowance:
      type: object
      required: [id, tool, when, subject, by, expires_at]
      properties: {id: *text, tool: *text, when: *text, subject: *text, name: *name, never_seen: *neverSeen, near: *near, by: {$ref: "#/components/schemas/Party"}, expires_at: *time}
    AllowanceList:
      type: object
      required: [allowances]
      properties:
        allowances: {type: array, items: {$ref: "#/components/schemas/Allowance"}}
    CallReport:
      type: object
      required: [calls, next]
      properties:
        calls: {type: array, items: {$ref: "#/components/schemas/ReportedCall"}}
        next: *text
        meant: {$ref: "#/components/schemas/Meant"}
        behind: &behind {type: boolean, description: The audit log does not cover the latest calls.}
    ReportedCall:
      type: object
      description: One without an id was refused before it became an intent.
      required: [asked, status]
      properties:
        id: *text
        tool: *text
        summary: *text
        erased: {type: boolean}
        fields: {}
        asked: {type: object, properties: &act {subject: *text, name: *text, at: *time}}
        rule: *text
        quorum: {type: integer}
        observed: {type: integer}
        escalated: {type: boolean}
        votes: {type: array, items: {type: object, properties: {<<: *act, verdict: *text, channel: *text, step_up: *text, void: {type: boolean}}}}
        findings: {type: array, items: {type: object, properties: {<<: *act, outcome: *text}}}
        decided_at: *time
        ended_at: *time
        status: {$ref: "#/components/schemas/Status"}
        code: *text
        count: {type: integer}
        exit_code: {type: integer}
        plan: *text
        left_out: {type: boolean}
        amends: *text
        successor: *text
    Overview:
      type: object
      required: [tools, routine]
      properties:
        from: *time
        until: *time
        cut: {type: boolean, description: "The range has too many calls, and from is where the figures start."}
        behind: *behind
        tools: &figures
          type: array
          items:
            type: object
            properties:
              tool: *text
              rule: *text
              calls: &figure {type: integer}
              approved: *figure
              denied: *figure
              amended: *figure
              expired: *figure
              unattended: *figure
              refused: *figure
              undecided: *figure
              median_ms: *figure
              p90_ms: *figure
        routine: *figures
    Meant:
      type: object
      required: [subject]
      properties:
        subject: *text
        alias: *text
        name: *text
        unseen: {type: boolean}
        near: {type: array, items: {$ref: "#/components/schemas/Meant"}}
    StoredCalls:
      type: object
      required: [events, textless, whole_since, next]
      properties:
        events:
          type: array
          description: In order, the beginnings of intents, which have their call, and their ends.
          items:
            type: object
            required: [id, at, status]
            properties:
              id: *text
              at: *time
              status: *status
              call:
                type: object
                required: [caller, tool, definition, arguments, approval]
                properties:
                  caller: {type: object, description: "The whole principal, with its roles and claims."}
                  tool: *text
                  upstream: {type: string, description: BACKEND/TOOL for a tool of an MCP server.}
                  definition: *text
                  arguments: *arguments
                  preview: *preview
                  shown: *shown
                  why: *text
                  account: {type: object}
                  repeat: {type: object}
                  plan: *text
                  amends: *text
                  approval: *approval
        textless:
          type: array
          description: Counts of the calls whose arguments are not stored.
          items: {type: object, properties: {tool: *text, upstream: *text, because: {enum: [ungated, refused, erased]}, calls: {type: integer}}}
        first: *time
        whole_since: {type: string, format: date-time, description: Retention may have removed calls from before this.}
        next: *text
    AuditTail:
      type: object
      required: [entries, next]
      properties:
        entries: {type: array, items: {$ref: audit-entry.schema.json}}
        next: *text
    Receipt:
      type: object
      required: [receipt, logs, opening, seal]
      properties:
        receipt: {type: string, description: The intent's ID.}
        logs:
          type: array
          items:
            type: object
            required: [checkpoint, entries]
            properties:
              checkpoint: *text
              entries:
                type: array
                items:
                  type: object
                  required: [entry, proof]
                  properties: {entry: {$ref: audit-entry.schema.json}, proof: {type: array, items: *text}}
        opening: {type: object, required: [salt, rest], properties: {salt: *text, rest: *text}}
        evidence:
          type: object
          properties: {call: {type: object}, approvers: {type: array, items: {type: object}}, findings: {type: array, items: {type: object}}, policy: *text}
        seal: *text
    Problem:
      type: object
      description: RFC 9457 problem details.
      required: [type, title, status, code]
      properties:
        type: *text
        title: *text
        status: {type: integer}
        detail: {type: string, description: For people. Its wording can change.}
        code: {type: string, description: For programs. It is stable.}
