package approver

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/internal/store/roster"
)

const searchLimit = 10 * time.Second

// Whom returns the person whom an administrator means by a subject, a name or an email address.
func (a *Approver) Whom(ctx context.Context, by intent.Principal, text string) (people.Match, error) {
	if err := requireAdmin(by); err != nil {
		return people.Match{}, a.Audited(by, err)
	}
	match, err := a.whom(ctx, by.Tenant, text)
	return match, a.Audited(by, err)
}

// whom takes an exact subject first, so that nobody can get in the way of a directive by the name that they choose.
// Its only errors are refusals, because a halt has to work even if the list does not.
func (a *Approver) whom(ctx context.Context, tenant, text string) (people.Match, error) {
	if err := people.CheckSubject(text); err != nil {
		return people.Match{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, searchLimit)
	defer cancel()
	text = identity.CanonicalID(text)
	search, position := people.NewSearch(text), uint64(0)
	for again := true; ; again = false {
		person, found, err := a.opts.People.Get(ctx, tenant, text)
		if found {
			return people.Match{Person: person}, nil
		}
		if err == nil {
			position, err = a.opts.People.Each(ctx, tenant, position, search.Consider)
		}
		if err != nil {
			a.opts.Log.Error("reading the list of the people seen", "error", err)
			return people.NewSearch(text).Match()
		}
		if match, err := search.Match(); !match.Unseen || !again {
			return match, err
		}
		time.Sleep(roster.Lag) // Another process may be storing a first request.
	}
}

// WithAlias adds the other subject and names of somebody whose credential gives only some, as a chat mapping does. Use it only
// to refuse: it shows that a call or a vote is their own, or that they were revoked or excluded. Their Subject stays as it is.
func (a *Approver) WithAlias(ctx context.Context, p intent.Principal) (intent.Principal, error) {
	if p.Alias != "" {
		return p, nil
	}
	person, found, err := a.opts.People.Get(ctx, p.Tenant, p.Subject)
	if found {
		if p.Alias = person.Alias; p.Alias == p.Subject {
			p.Alias = person.Subject
		}
	}
	return p.AlsoCalled(person.Names...), err
}
