# nodgate in front of the sample shop. Paths are relative to this file.
listen: ${NODGATE_LISTEN}
data_dir: ./data

issuers:
  # The local issuer stands in for an identity provider. "nodgate token" mints its tokens.
  - issuer: urn:nodgate:local
    audiences: [nodgate]
    public_key: issuer.pub
    # Only tokens issued to these clients can decide, so an agent's token never can.
    approver_clients: [nodgate-cli]

backends:
  shop:
    http:
      base_url: ${SHOP_URL}
      # The shop honours Idempotency-Key, so a call whose answer was lost is safe to repeat.
      idempotent: true
      headers:
        Authorization: Bearer ${SHOP_TOKEN}

rate_limits:
  payments: {calls: 20, per: 1m}   # for each caller

# No tool takes a tenant: nodgate sends the caller's in the Nodgate-Tenant header.
# Arguments that a schema does not declare are refused.
tools:
  list_orders:
    description: List orders, a page at a time. Pass a page's "next" as the cursor to get the one after it.
    backend: shop
    request: GET /orders
    input:
      type: object
      properties:
        status: {type: string, enum: [open, shipped, cancelled]}
        limit: {type: integer, minimum: 1, maximum: 100, description: Orders per page. The default is 10.}
        cursor: {type: string, maxLength: 32}
    roles: [Orders.Read]
    approval: none

  get_order:
    description: Get one order's status, region and total.
    backend: shop
    request: GET /orders/{order_id}
    input:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, pattern: "^A-[0-9]{1,9}$", description: Such as A-17.}
    roles: [Orders.Read]
    approval: none

  get_sales_report:
    description: Get the number and total value of a region's orders, leaving out cancelled ones.
    backend: shop
    request: GET /reports/sales
    input:
      type: object
      required: [region]
      properties:
        region: {type: string, enum: [amer, apac, emea]}
    roles: [Reports.Read]
    approval: none

  cancel_order:
    description: Cancel an order that has not shipped.
    backend: shop
    request: POST /orders/{order_id}/cancel
    # Only the ID: whether the order can be cancelled is for the shop to say, not the agent.
    input:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, pattern: "^A-[0-9]{1,9}$", description: Such as A-17.}
    roles: [Orders.Cancel]
    summary: Cancel order {args.order_id}, {money(preview.total_cents, preview.currency)}
    # Fetched again before the call runs. If the order has shipped meanwhile, there is no call.
    preview:
      request: GET /orders/{order_id}
      fields: [status, total_cents, currency]
      if_match: true
    approval:
      roles: [Orders.Approve]
      rules:
        - {name: not open, when: preview.status != "open", refuse: Only an open order can be cancelled.}

  send_payment:
    description: Pay an invoice from the shop's account. A payment cannot be undone.
    backend: shop
    request: POST /payments
    input:
      type: object
      required: [beneficiary, amount_cents, currency, invoice_id]
      properties:
        beneficiary: {type: string, minLength: 1, maxLength: 70, description: Who is paid.}
        amount_cents: {type: integer, minimum: 1, description: 12000 is 120.00.}
        currency: {type: string, enum: [EUR]}
        invoice_id: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._/-]{0,34}$"}
    # A caller needs every role listed, and so does an approver.
    roles: [Payments.Read, Payments.Send]
    summary: Pay {money(args.amount_cents, args.currency)} to {args.beneficiary} for {args.invoice_id}
    # Other payments change the balance, so approvers see it but it is not bound.
    preview:
      request: GET /account
      fields: [currency]
      show: [balance_cents]
    rate_limit: payments
    # Splitting a payment does not get past this, and rewording one does not pay an invoice twice.
    budgets: [{sum: args.amount_cents, max: 2000000, per: 24h, by: caller}]
    unique: {key: args.invoice_id, for: 2160h}
    approval:
      roles: [Payments.Read, Payments.Approve]
      # An approver may pay less, but never more, and never somebody else.
      amend: {fields: [amount_cents], when: amended.amount_cents <= args.amount_cents}
      rules:   # the first that matches applies
        - {name: over the limit, when: args.amount_cents > 1000000, refuse: "Agents may pay at most 10,000.00 EUR at a time."}
        - {name: large payment, when: args.amount_cents > 100000, quorum: 2}
