package approver

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
)

// Backends has an executor see to a person's own accounts, whose tokens this service cannot read. Any error is a Refusal.
func (a *Approver) Backends(ctx context.Context, asked relay.AccountRequest) (relay.AccountReply, error) {
	if len(a.opts.Policy.Current().Connectable()) == 0 && asked.Backend == "" {
		return relay.AccountReply{}, nil
	}
	if err := asked.Person.InPerson(); err != nil && asked.Backend != "" {
		return relay.AccountReply{}, a.Audited(asked.Person, err)
	}
	ctx, cancel := context.WithTimeout(ctx, relay.AccountTimeout+time.Second)
	defer cancel()
	reply, err := relay.Accounts.Ask(ctx, a.opts.Relay, asked)
	if err != nil {
		return reply, intent.Refuse(intent.CodeUnavailable, "No executor answered. Look at your accounts again before you retry.")
	} else if reply.Refusal != nil {
		return reply, a.Audited(asked.Person, reply.Refusal)
	}
	return reply, nil
}
