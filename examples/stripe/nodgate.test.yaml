env: {STRIPE_URL: https://api.stripe.com}
cases:
  - name: a refund waits, in the charge's currency
    tool: refund_charge
    arguments: {charge: ch_1, amount: 1250}
    preview: &charge {amount_captured: 5000, amount_refunded: 0, currency: usd, status: succeeded}
    expect: {verdict: waits, roles: [Refunds.Approve], summary: "Refund 12.50 USD of 50.00 USD captured, charge ch_1", request: POST /v1/refunds}

  - name: yen are not of like value
    tool: refund_charge
    arguments: {charge: ch_1, amount: 1250}
    preview: {<<: *charge, currency: jpy}
    expect: {verdict: refused, message: only in USD}

  - name: what was refunded counts
    tool: refund_charge
    arguments: {charge: ch_1, amount: 1250}
    preview: {<<: *charge, amount_refunded: 4000}
    expect: {verdict: refused, message: more than is left}

  - name: no refund is larger than a day's budget
    tool: refund_charge
    arguments: {charge: ch_1, amount: 100001}
    preview: {<<: *charge, amount_captured: 200000}
    expect: {verdict: refused, code: over_budget}
