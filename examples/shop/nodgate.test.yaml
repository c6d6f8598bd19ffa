env: {NODGATE_LISTEN: "127.0.0.1:8080", SHOP_URL: "http://127.0.0.1:8081"}
cases:
  - name: a read needs nobody
    tool: get_order
    arguments: {order_id: A-17}
    expect: {verdict: runs, request: GET /orders/A-17}

  - name: an open order can be cancelled
    tool: cancel_order
    arguments: {order_id: A-17}
    preview: &order {status: open, total_cents: 12000, currency: EUR}
    expect: {verdict: waits, roles: [Orders.Approve], summary: "Cancel order A-17, 120.00 EUR", request: POST /orders/A-17/cancel}

  - name: a shipped order cannot
    tool: cancel_order
    arguments: {order_id: A-17}
    preview: {<<: *order, status: shipped}
    expect: {verdict: refused, rule: not open}

  - name: 1,000.00 EUR takes one person
    tool: send_payment
    arguments: &payment {beneficiary: Supplier, amount_cents: 100000, currency: EUR, invoice_id: INV-7}
    expect: {verdict: waits, quorum: 1, request: POST /payments, body: *payment}

  - name: a cent more takes two
    tool: send_payment
    arguments: {<<: *payment, amount_cents: 100001}
    expect: {verdict: waits, quorum: 2, rule: large payment}

  - name: more than 10,000.00 EUR is refused
    tool: send_payment
    arguments: {<<: *payment, amount_cents: 1000001}
    expect: {verdict: refused, rule: over the limit}
