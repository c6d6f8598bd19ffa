openapi: 3.1.0
info:
  title: nodgate
  version: "1"
  description: The HTTP API for people and their tools. Agents use MCP at /mcp instead.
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
          description: 400 bad input, 401 bad token, 403 not allowed, 404 not found or not yours, 409 wrong state or digest, 413 too large, 503 unavailable.
          content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  /v1/intents/{id}:
    get:
      operationId: getIntent
      summary: Read one intent
      parameters: &id [{name: id, in: path, required: true, schema: {type: string}}]
      responses: &intent
        "200":
          description: The intent as it stands now.
          content: {application/json: {schema: {$ref: "#/components/schemas/Intent"}}}
        default: *problem
  /v1/intents/{id}/decisions:
    post:
      operationId: decide
      summary: Approve or deny a pending intent
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/DecisionRequest"}}}
      responses: *intent
  /v1/intents/{id}/resolutions:
    post:
      operationId: resolve
      summary: Say what became of an intent whose outcome is unknown
      parameters: *id
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ResolutionRequest"}}}
      responses: *intent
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
    Status: {enum: [pending, approved, running, succeeded, failed, unknown, denied, expired, withdrawn, refused]}
    Intent:
      type: object
      required: [id, status, digest, expires_at, url, tool, arguments, caller, requested_at, approval, decisions, history]
      properties:
        id: &text {type: string}
        status: &status {$ref: "#/components/schemas/Status"}
        digest: {type: string, description: Names this exact call. A decision has to quote it.}
        expires_at: &time {type: string, format: date-time}
        url: {type: string, format: uri}
        audit_id: {type: string, description: The audit entry that ended the intent.}
        tool: *text
        arguments: {type: object, description: Numbers are exact and may not fit a double.}
        caller: &party {$ref: "#/components/schemas/Party"}
        requested_at: *time
        approval:
          type: object
          required: [roles, quorum, allow_self]
          properties: {roles: {type: array, items: *text}, quorum: {type: integer}, allow_self: {type: boolean}}
        repeat:
          type: object
          description: The identical call that came before.
          required: [id, status, ended_at]
          properties: {id: *text, status: *status, ended_at: *time}
        decisions:
          type: array
          items:
            type: object
            required: [verdict, by, channel, at]
            properties: {verdict: &verdict {enum: [approve, deny]}, by: *party, channel: *text, reason: *text, at: *time}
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
            properties: {event: *text, status: *status, at: *time, by: *text}
    Party:
      type: object
      required: [tenant, subject, kind]
      properties: {tenant: *text, subject: *text, name: *text, client: *text, kind: {enum: [person, agent, app]}}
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
          properties: {json: {}, text: *text, dropped: {type: boolean}}
    IntentList:
      type: object
      required: [intents, next]
      properties:
        intents: {type: array, items: {$ref: "#/components/schemas/Intent"}}
        next: {type: string, description: Empty after the last page.}
    DecisionRequest:
      type: object
      required: [verdict, digest]
      additionalProperties: false
      properties: {verdict: *verdict, digest: *text, reason: &reason {type: string, maxLength: 1000}}
    ResolutionRequest:
      type: object
      required: [outcome, reason]
      additionalProperties: false
      properties: {outcome: *finding, reason: *reason}
    AuditTail:
      type: object
      required: [entries, next]
      properties:
        entries: {type: array, items: {$ref: audit-entry.schema.json}}
        next: *text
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
