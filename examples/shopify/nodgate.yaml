# Order cancellation through Shopify's GraphQL Admin API.
issuers:
  # The local issuer of "nodgate init". Put your identity provider in its place.
  - {issuer: "urn:nodgate:local", audiences: [nodgate], public_key: issuer.pub, approver_clients: [nodgate-cli]}

backends:
  shopify:
    http:
      base_url: ${SHOPIFY_URL}/admin/api/2026-07
      # An app's token lasts a day, so the gateway gets its own.
      oauth:
        token_url: ${SHOPIFY_URL}/admin/oauth/access_token
        client_id: ${SHOPIFY_CLIENT_ID}
        client_secret: ${file:shopify.key}
        secret_in: body
      token_header: X-Shopify-Access-Token

tools:
  cancel_order:
    description: Cancel an order, refund it in full, restock its items and tell the customer. This cannot be undone.
    backend: shopify
    input:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, pattern: "^[0-9]{1,20}$", description: "The numeric ID, not the name such as #1001."}

    request: POST /graphql.json
    body:
      query: |
        mutation Cancel($id: ID!, $note: String) {
          orderCancel(orderId: $id, reason: CUSTOMER, restock: true, notifyCustomer: true,
                      refundMethod: {originalPaymentMethodsRefund: true}, staffNote: $note) {
            job { id done }
            orderCancelUserErrors { code }
          }
        }
      variables:
        id: &order {$: '"gid://shopify/Order/" + args.order_id'}
        note: {$: '"nodgate intent " + intent.id'}
    outcome:
      - &limited {when: status == 429, is: retry}
      - &rejected {when: status >= 400 && status < 500, is: failed}
      - &throttled
        when: has(body.errors) && body.?data.orValue(null) == null && body.errors.all(e, e.?extensions.code.orValue("") == "THROTTLED")
        is: retry
        message: Shopify is throttling requests.
      - when: has(body.errors) && body.?data.orderCancel.orValue(null) == null && body.errors.all(e, e.?extensions.code.orValue("") == "ACCESS_DENIED")
        is: failed
        message: The gateway's Shopify app may not cancel orders.
      - when: has(body.errors) || body.data.orderCancel.orderCancelUserErrors.exists(e, e.code == "INTERNAL_ERROR")
        is: unknown
        message: Shopify reported an error of its own.
      - when: size(body.data.orderCancel.orderCancelUserErrors) > 0
        is: failed
        message: "Shopify refused to cancel the order: {body.data.orderCancel.orderCancelUserErrors[0].code}."
      - {when: has(body.data.orderCancel.job.id), is: succeeded}
    result:
      fields: [data.orderCancel.job, data.order.cancelledAt]

    preview:
      <<: &lookup
        request: POST /graphql.json
        body:
          query: |
            query Order($id: ID!) {
              order(id: $id) {
                name cancelledAt displayFulfillmentStatus
                totalPriceSet { shopMoney { amount currencyCode } }
              }
            }
          variables: {id: *order}
        outcome:
          - *limited
          - *rejected
          - *throttled
          - {when: has(body.errors), is: failed, message: Shopify could not read the order.}
          - {when: body.data.order == null, is: failed, message: There is no such order.}
          - {when: has(body.data.order.name), is: succeeded}
      fields: [data.order]
    summary: >-
      Cancel and refund order {preview.data.order.name},
      {preview.data.order.totalPriceSet.shopMoney.amount} {preview.data.order.totalPriceSet.shopMoney.currencyCode}
    # A queued job is not yet a cancelled order, and Shopify's job does not say whether it worked.
    poll:
      <<: *lookup
      when: "!body.data.orderCancel.job.done"
      succeeded: body.data.order.cancelledAt != null
      every: 1s
      for: 10m
    reconcile:
      <<: *lookup
      succeeded: body.data.order.cancelledAt != null

    roles: [Orders.Cancel]
    approval:
      roles: [Orders.Approve]
      rules:
        - {when: preview.data.order.cancelledAt != null, refuse: The order is already cancelled.}
        - {when: preview.data.order.displayFulfillmentStatus != "UNFULFILLED", refuse: Fulfilment of the order has begun.}
