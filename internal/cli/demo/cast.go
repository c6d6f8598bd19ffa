package demo

import (
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// An Identity is a sample principal, and what to call it.
type Identity struct {
	Label string
	intent.Principal
}

var (
	approverRoles = []string{"Orders.Approve", "Payments.Read", "Payments.Approve"}

	agent = Identity{"agent", intent.Principal{
		Subject: "requester", Kind: intent.Agent, Client: identity.LocalAgentClient,
		Roles: []string{"Orders.Read", "Orders.Cancel", "Reports.Read", "Payments.Read", "Payments.Send"},
	}}
	// requester is the person whom the agent acts for, and could approve anybody else's call.
	requester = person(agent.Subject, approverRoles...)
	approver  = person("approver", approverRoles...)
	approver2 = person("approver2", approverRoles...)
	auditor   = person("auditor", intent.RoleAudit, intent.RoleAdmin)
)

// Cast is the identities that are ready to use.
var Cast = []Identity{agent, approver, approver2, auditor}

// Approver is the one of them who decides.
func Approver() Identity { return approver }

func person(subject string, roles ...string) Identity {
	return Identity{subject, intent.Principal{Subject: subject, Kind: intent.Person, Client: identity.LocalApproverClient, Roles: roles}}
}
