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
    approval:
      roles: [Orders.Approve]

  send_payment:
    description: Pay an invoice from the shop's account. A payment cannot be undone.
    backend: shop
    request: POST /payments
    input:
      type: object
      required: [beneficiary, amount_cents, currency, invoice_id]
      properties:
        beneficiary: {type: string, minLength: 1, maxLength: 70, description: Who is paid.}
        amount_cents: {type: integer, minimum: 1, maximum: 1000000, description: 12000 is 120.00.}
        currency: {type: string, enum: [EUR]}
        invoice_id: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._/-]{0,34}$"}
    # A caller needs every role listed, and so does an approver.
    roles: [Payments.Read, Payments.Send]
    approval:
      roles: [Payments.Read, Payments.Approve]
