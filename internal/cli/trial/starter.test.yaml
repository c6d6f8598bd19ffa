# Tests of nodgate.yaml. "nodgate test" runs them, with no gateway and no backend.
cases:
  - name: a read needs nobody
    tool: get_order
    arguments: {order_id: A-17}
    expect: {verdict: runs, request: GET /orders/A-17}

  - name: a cancellation waits for one approver
    tool: cancel_order
    arguments: {order_id: A-17}
    expect: {verdict: waits, quorum: 1, roles: [Orders.Approve], request: POST /orders/A-17/cancel}

  - name: a reader cannot cancel
    tool: cancel_order
    arguments: {order_id: A-17}
    caller: {roles: [Orders.Read]}
    expect: {verdict: refused, code: missing_role}
