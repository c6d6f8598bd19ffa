env: {BANK_URL: https://api.bank.example}
cases:
  - name: a wire takes two people, and the bank gets no justification
    tool: send_wire
    arguments: &wire {invoice_id: INV-7, creditor: Supplier, iban: DE02120300000000202051, amount_cents: 48000, justification: It is due.}
    expect:
      verdict: waits
      quorum: 2
      roles: [Payments.Approve]
      summary: Wire 480.00 EUR to Supplier, DE02120300000000202051, for invoice INV-7
      request: POST /wires
      body:
        reference: INTENT_ID
        debtor_account: operating
        creditor: {name: Supplier, iban: DE02120300000000202051}
        amount: {minor_units: 48000, currency: EUR}
        remittance: INV-7

  - name: nobody is asked about more than 50,000.00 EUR
    tool: send_wire
    arguments: {<<: *wire, amount_cents: 5000001}
    expect: {verdict: refused, code: invalid, message: amount_cents}
