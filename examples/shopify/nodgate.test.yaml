env: {SHOPIFY_URL: https://shop.example.com, SHOPIFY_CLIENT_ID: gateway}
cases:
  - name: an unfulfilled order waits
    tool: cancel_order
    arguments: {order_id: "1001"}
    preview:
      data:
        order: &order
          name: "#1001"
          cancelledAt: null
          displayFulfillmentStatus: UNFULFILLED
          totalPriceSet: {shopMoney: {amount: "48.00", currencyCode: EUR}}
    expect: {verdict: waits, roles: [Orders.Approve], summary: "Cancel and refund order #1001, 48.00 EUR", request: POST /graphql.json}

  - name: an order is cancelled once
    tool: cancel_order
    arguments: {order_id: "1001"}
    preview: {data: {order: {<<: *order, cancelledAt: "2026-03-01T09:00:00Z"}}}
    expect: {verdict: refused, message: already cancelled}

  - name: an order that is being packed stays
    tool: cancel_order
    arguments: {order_id: "1001"}
    preview: {data: {order: {<<: *order, displayFulfillmentStatus: IN_PROGRESS}}}
    expect: {verdict: refused, message: Fulfilment}
