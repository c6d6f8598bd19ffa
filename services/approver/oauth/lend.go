package oauth

import (
	"context"
	"errors"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/services/approver/signin"
)

// Lend hands executors the provider's tokens that they are to exchange, until stop is called.
// Only a holder of the account key can open one, and it could make the call without any decision.
func (b *Broker) Lend(link relay.Link, key *keys.AccountKey) (stop func(), err error) {
	return relay.Lend.Serve(link, func(accessToken string) relay.Loan {
		ctx, cancel := context.WithTimeout(context.Background(), relay.AccountTimeout)
		defer cancel()
		loan, err := b.loan(ctx, accessToken, key)
		if errors.Is(err, signin.ErrSignedOut) {
			loan.Refusal = intent.Refuse(intent.CodeNoAccount, "This call runs under the caller's own account, and their sign-in at the identity provider has ended. Have your user connect this client again.")
		} else if err != nil {
			b.opts.Log.Error("handing an executor a token to exchange", "error", err)
			loan.Refusal = intent.Refuse(intent.CodeUnavailable, "The caller's sign-in cannot be exchanged just now. Try again later; the gateway's log has the cause.")
		}
		return loan
	})
}

func (b *Broker) loan(ctx context.Context, accessToken string, key *keys.AccountKey) (relay.Loan, error) {
	executors, err := key.Public(ctx)
	if err != nil {
		return relay.Loan{}, err
	}
	token, err := b.ProviderToken(ctx, accessToken)
	if err != nil {
		return relay.Loan{}, err
	}
	return relay.NewLoan(token, executors)
}
