# A wire through a bank that has no idempotency key. The API is made up: see README.md.
issuers:
  # The local issuer of "nodgate init". Put your identity provider in its place.
  - {issuer: "urn:nodgate:local", audiences: [nodgate], public_key: issuer.pub, approver_clients: [nodgate-cli]}

backends:
  bank:
    http:
      base_url: ${BANK_URL}
      tls: {ca: bank-ca.pem, cert: client.pem, key: client.key}

tools:
  send_wire:
    description: Pay an invoice by wire from the operating account. A wire cannot be recalled.
    backend: bank
    input:
      type: object
      required: [invoice_id, creditor, iban, amount_cents, justification]
      properties:
        invoice_id: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._/-]{0,34}$"}
        creditor: {type: string, minLength: 1, maxLength: 70}
        iban: {type: string, pattern: "^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$"}
        amount_cents: {type: integer, minimum: 1, maximum: 5000000, description: In euros; 12000 is 120.00.}
        justification: {type: string, maxLength: 500, description: For the approvers. The bank does not get it.}
    unsent: [justification]

    request: POST /wires
    body:
      reference: {$: intent.id}
      debtor_account: operating
      creditor: {name: {$: args.creditor}, iban: {$: args.iban}}
      amount: {minor_units: {$: args.amount_cents}, currency: EUR}
      remittance: {$: args.invoice_id}
    outcome:
      - {when: status == 429, is: retry}
      - {when: status >= 400 && status < 500, is: failed}
      - {when: status == 201 && body.state == "booked", is: succeeded}
      - {when: status == 201 && body.state == "rejected", is: failed, message: "The bank rejected the wire: {body.reason_code}."}
    result:
      fields: [id, state, reference]
    # An empty list settles nothing: the wire may still be on its way into the bank's books.
    reconcile:
      request: GET /wires
      query: {reference: {$: intent.id}}
      succeeded: body.wires.exists(w, w.reference == intent.id && w.state == "booked")
      failed: body.wires.exists(w, w.reference == intent.id && w.state == "rejected")

    summary: Wire {money(args.amount_cents, "EUR")} to {args.creditor}, {args.iban}, for invoice {args.invoice_id}
    unique: {key: args.invoice_id, for: 2160h}
    roles: [Payments.Send]
    approval:
      roles: [Payments.Approve]
      quorum: 2
