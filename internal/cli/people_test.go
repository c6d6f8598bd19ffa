package cli_test

import "testing"

func TestDirectivesTakeNames(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	admin, ann := tm.user("admin", "--approver", "--roles", "Nodgate.Admin"), tm.user("u1", "--name", "Ann Lee", "--roles", "Orders.Cancel")
	ann.run("list").want(0)
	admin.run("halt", "--subject", "Ann Le", "--reason", "Misspelt.").want(0, "never seen Ann Le", "Did you mean", "u1 (Ann Lee)")
	admin.run("halt", "--subject", "ann lee", "--reason", "Incident.").want(0, "Halted all calls by u1 (Ann Lee) in tenant urn:nodgate:local")
	ann.run("call", "note").want(1, "Incident.")
	admin.run("resume").want(1, "no such halt")
	admin.run("resume", "--subject", "ANN LEE").want(0, "Lifted the halt on all calls by u1", "Misspelt.")
	admin.run("resume", "--subject", "Ann Le").want(0, "No halt is in force")
	admin.run("resume", "gap-9").want(1, "no such halt")
	tm.approver.typing("n\n", "grant", "refund", `{"cents":500}`, "--for", "ann lee").want(1, "by u1 (Ann Lee) in advance?")
	tm.approver.run("grant", "refund", `{"cents":500}`, "--for", "u2", "--yes").want(0, "never seen u2")
	admin.run("revoke", "U1", "--reason", "Left.").want(0, "of u1 (Ann Lee)")
	ann.run("list").want(1, "revoked")
}
