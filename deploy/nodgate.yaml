# One file for every service of a cluster. Each process has its own directory
# from "nodgate credentials" beside it, as ./keys.

listen: ${NODGATE_LISTEN}
public_url: ${NODGATE_PUBLIC_URL}
metrics:
  listen: ${NODGATE_METRICS}
data_dir: .
nats:
  url: ${NODGATE_NATS}
  nkey: keys/nats.nk
  ca: keys/nats-ca.pem
  api_prefix: STORE.API
  replicas: 3

# Replace everything from here on with your own.
issuers:
  - issuer: https://id.example.com/realms/main
    audiences: [nodgate]
    # A public client. For a confidential one, add client_secret, which only approvers read.
    sign_in: {client_id: nodgate-inbox, broker: true}

backends:
  orders:
    http:
      base_url: https://orders.example.com/api
      # Only executors read this variable.
      headers: {Authorization: "Bearer ${ORDERS_TOKEN}"}

tools:
  cancel_order:
    description: Cancel an order that has not shipped.
    backend: orders
    request: POST /orders/{order_id}/cancel
    input: {type: object, required: [order_id], properties: {order_id: {type: string, maxLength: 64}}}
    roles: [Orders.Cancel]
    approval: {roles: [Orders.Approve]}
