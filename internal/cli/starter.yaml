# nodgate's configuration. Paths are relative to this file.
# "nodgate check" validates it, and docs/configuration.md lists every key.

listen: 127.0.0.1:8080
# To listen beyond loopback, give the https address that clients use, and either
# put a proxy that ends TLS in front or name a certificate.
# public_url: https://gate.example.com
# tls: {cert: cert.pem, key: key.pem}

# Intents, the audit log and generated keys.
data_dir: ./data

issuers:
  # The local issuer, whose tokens "nodgate token" mints. Whoever can read
  # issuer.key can be anyone, so keep it where no agent can; the gateway does not need it.
  - issuer: urn:nodgate:local
    audiences: [nodgate]
    public_key: issuer.pub
    # Only tokens issued to these clients can decide.
    approver_clients: [nodgate-cli]

  # Your OpenID Connect provider, instead of the local issuer. Register one client
  # there, with the redirect URI PUBLIC_URL/inbox/callback. An MCP client then needs
  # only the gateway's URL. docs/identity.md has recipes for Entra ID, Okta and others.
  # - issuer: https://id.example.com
  #   sign_in:
  #     client_id: CLIENT_ID
  #     client_secret: ${NODGATE_CLIENT_SECRET}
  #     broker: true
  #   grant_roles:
  #     - {when: '"support" in claims.groups', roles: [Orders.Read, Orders.Cancel]}
  #     - {when: '"leads" in claims.groups', roles: [Orders.Approve]}

backends:
  orders:
    http:
      # Replace this with the address of your API.
      base_url: https://orders.example/api
      # Set this only if the API honours Idempotency-Key. A call whose answer
      # was lost is then sent again, instead of ending as "unknown".
      idempotent: false
      # Secrets come from the environment:
      # headers:
      #   Authorization: Bearer ${ORDERS_TOKEN}

tools:
  # Ungated: it runs at once for any caller who holds the roles.
  get_order:
    description: Get one order.
    backend: orders
    request: GET /orders/{order_id}
    input:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, maxLength: 64}
    roles: [Orders.Read]
    approval: none

  # Gated: each call waits for a person other than the caller.
  cancel_order:
    description: Cancel an order that has not shipped.
    backend: orders
    # Arguments that the path does not use are sent as the JSON body.
    request: POST /orders/{order_id}/cancel
    input:
      type: object
      required: [order_id]
      properties:
        order_id: {type: string, maxLength: 64}
    roles: [Orders.Cancel]
    approval:
      roles: [Orders.Approve]
      quorum: 1           # How many people must approve.
      decide_within: 15m  # After this, the call expires.
