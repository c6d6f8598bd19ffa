# Refunds through Stripe.
issuers:
  # The local issuer of "nodgate init". Put your identity provider in its place.
  - {issuer: "urn:nodgate:local", audiences: [nodgate], public_key: issuer.pub, approver_clients: [nodgate-cli]}

backends:
  stripe:
    http:
      base_url: ${STRIPE_URL}
      # Stripe keeps a key for at least 24 hours, far longer than nodgate retries.
      idempotent: true
      headers:
        Authorization: Bearer ${file:stripe.key}
        Stripe-Version: 2026-09-30.endive

tools:
  refund_charge:
    description: Refund all or part of a charge. A refund cannot be undone.
    backend: stripe
    input:
      type: object
      required: [charge, amount]
      properties:
        charge: {type: string, pattern: "^(ch|py)_[A-Za-z0-9]{1,64}$"}
        amount: {type: integer, minimum: 1, description: "In the charge's currency, as Stripe counts it: 1250 is 12.50 USD."}
        reason: {type: string, enum: [duplicate, requested_by_customer]}

    request: POST /v1/refunds
    encoding: form
    body:
      charge: {$: args.charge}
      amount: {$: args.amount}
      reason: {$: "args.?reason"}
      metadata:
        nodgate_intent: {$: intent.id}
        requested_by: {$: caller.subject}
    outcome:
      - {when: 'status == 200 && body.status in ["failed", "canceled"]', is: failed, message: Stripe could not make the refund.}
      - {when: status == 200 && body.object == "refund", is: succeeded}
      - {when: status == 429, is: retry}
      # Stripe's advice says whether to ask again, and not whether anything happened.
      - {when: 'headers[?"stripe-should-retry"].orValue("") == "true"', is: resend}
      - {when: 'status >= 500 && headers[?"stripe-should-retry"].orValue("") == "false"', is: unknown}
      - {when: status == 409 || status >= 500, is: resend}
      - {when: status >= 400, is: failed, message: "Stripe refused the refund: {body.error.code}."}
    result:
      fields: [id, status, amount, currency]
      schema:
        type: object
        required: [id, status, amount, currency]
        properties:
          id: {type: string}
          status: {type: string, description: "succeeded, or pending or requires_action while the money is on its way."}
          amount: {type: integer}
          currency: {type: string}

    # The currency comes from the charge, not from the agent. Another refund in the meantime stops this one.
    preview:
      request: GET /v1/charges/{charge}
      fields: [amount_captured, amount_refunded, currency, status]
    summary: Refund {stripe_money(args.amount, preview.currency)} of {stripe_money(preview.amount_captured, preview.currency)} captured, charge {args.charge}
    budgets:
      - {sum: args.amount, max: 100000, per: 24h, by: preview.currency}
    reconcile:
      request: GET /v1/refunds
      query: {charge: {$: args.charge}, limit: 100}
      succeeded: body.data.exists(r, r.metadata.?nodgate_intent.orValue("") == intent.id && !(r.status in ["failed", "canceled"]))

    roles: [Refunds.Request]
    approval:
      roles: [Refunds.Approve]
      rules:
        # One max has to suit them all, so these are of like value.
        - {when: '!(preview.currency in ["usd", "eur", "gbp"])', refuse: "Agents refund only in USD, EUR and GBP."}
        # Only what was captured can be paid back, and that may be less than the charge's amount.
        - {when: args.amount > preview.amount_captured - preview.amount_refunded, refuse: That is more than is left of the charge.}
