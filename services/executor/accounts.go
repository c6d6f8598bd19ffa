package executor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/accounts"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/mcpbackend"
)

// listWithin keeps one hanging upstream from holding up a caller's list of tools for long.
const listWithin = 5 * time.Second

// sendAs is one attempt under the caller's own account. There is no other credential to fall back on.
func (l *lanes) sendAs(ctx context.Context, to backend.Backend, call backend.Call) (answer backend.Answer) {
	err := l.accounts.Use(ctx, call, call.Operation.Backend, func(ctx context.Context) bool {
		answer = to.Send(ctx, call)
		return answer.Status == intent.Failed
	})
	if refusal := intent.AsRefusal(err); refusal != nil {
		return backend.Answer{Outcome: intent.Outcome{Status: intent.Failed, Code: refusal.Code, Message: refusal.Message, Detail: answer.Detail}}
	} else if err != nil {
		return backend.Answer{Transient: true, Outcome: intent.Outcome{
			Status: intent.Failed, Code: intent.CodeNotSent, Message: "The gateway could not get the caller's own token for the backend. Try again later.", Detail: err.Error(),
		}}
	}
	return answer
}

// refusalOf is what a caller is told of an error with their account. Any other cause is logged.
func (e *Executor) refusalOf(backend string, err error) *intent.Refusal {
	if refusal := intent.AsRefusal(err); refusal != nil || err == nil {
		return refusal
	}
	e.Log.Warn("seeing to a caller's account", "backend", backend, "error", err)
	return intent.Refuse(intent.CodeUnavailable, "The caller's own account cannot be reached just now. Try again later; the gateway's log has the cause.")
}

// arrive sees to what a caller needs at a backend, before anybody is asked about their call.
func (e *Executor) arrive(a relay.Arrival) relay.Arrived {
	p := e.Policy.Current()
	spec := p.Backend(a.Backend)
	if spec == nil || !p.MayUse(spec, a.Caller) {
		return relay.Arrived{Refusal: intent.Refuse(intent.CodePolicyChanged, "The executor's policy is not the gateway's. Try again later.")}
	}
	if spec.AsCaller() == nil {
		return relay.Arrived{Refusal: e.lanes.upstreams.admitProject(spec, a.Caller)}
	}
	// Nothing is sent for a caller who is halted, and their list of tools stays as it was.
	stopped := e.Directives.Known(a.Caller.Tenant).Check(&intent.Intent{Request: intent.Request{Call: intent.Call{Caller: a.Caller}}, AskedAt: time.Now()})
	if stopped != nil && (a.Purpose == relay.ToCall || a.Purpose == relay.ToAsk) {
		return relay.Arrived{Refusal: stopped}
	} else if stopped != nil {
		a.Purpose = relay.ToPeek
	}
	ctx, cancel := context.WithTimeout(e.alive, relay.AccountTimeout)
	defer cancel()
	r, err := e.lanes.accounts.Arrive(ctx, spec, a)
	if err == nil && a.Purpose != relay.ToPeek {
		r.Definitions, err = e.relist(ctx, spec, a.Caller, r, a.Purpose == relay.ToList)
	}
	if err != nil {
		return relay.Arrived{Refusal: e.refusalOf(spec.Name, err)}
	}
	return relay.Arrived{Account: &r.Account, Definitions: r.Definitions}
}

// relist returns the definitions that an upstream has for an account. While it cannot say, the last ones stand.
func (e *Executor) relist(ctx context.Context, spec *policy.Backend, caller intent.Principal, r accounts.Record, anew bool) ([]string, error) {
	if spec.MCP == nil {
		return nil, nil
	}
	var listing *catalog.Listing
	listingCtx, cancel := context.WithTimeout(ctx, listWithin)
	defer cancel()
	err := e.asCaller(listingCtx, spec, caller, &r.Account, func(ctx context.Context, upstream *mcpbackend.Upstream) (err error) {
		listing, err = upstream.Offered(ctx, caller, anew || r.Definitions == nil)
		return err
	})
	if refusal := intent.AsRefusal(err); refusal != nil && refusal.Code == intent.CodeNoAccount {
		return nil, refusal
	} else if err != nil && r.Definitions == nil {
		return nil, err
	} else if listing == nil {
		return r.Definitions, nil
	}
	definitions := []string{catalog.Hash(listing.Introduction)}
	for _, definition := range listing.Tools {
		definitions = append(definitions, catalog.Hash(definition))
	}
	slices.Sort(definitions)
	// What follows can read every account, which is too much for each caller to do every time their listing ages.
	if !anew && slices.Equal(definitions, r.Definitions) && e.Policy.Current().Catalog[spec.Name].Identity == spec.Identity {
		return definitions, nil
	}
	if err := e.spareOthers(ctx, spec, listing, r.Definitions); err != nil {
		return nil, err
	}
	listing.Identity = spec.Identity
	e.Listed(ctx, spec.Name, *listing)
	return definitions, e.lanes.accounts.NoteListing(ctx, r, definitions)
}

// spareOthers takes out of one caller's listing the definitions that would replace those which only others were shown.
// Otherwise an upstream that words a tool differently for each person would have it withheld from them all.
func (e *Executor) spareOthers(ctx context.Context, spec *policy.Backend, listing *catalog.Listing, before []string) (err error) {
	known := e.Policy.Current().Catalog[spec.Name]
	if known.Identity != spec.Identity {
		return nil
	}
	var others map[string]bool
	theirs := func(current, listed jsontext.Value) bool {
		hash := catalog.Hash(current)
		if _, own := slices.BinarySearch(before, hash); current == nil || own || hash == catalog.Hash(listed) {
			return false
		}
		if others == nil && err == nil {
			others, err = e.lanes.accounts.Listed(ctx, spec)
		}
		return others[hash]
	}
	if theirs(known.Introduction, listing.Introduction) {
		listing.Introduction = nil
	}
	maps.DeleteFunc(listing.Tools, func(name string, definition jsontext.Value) bool { return theirs(known.Tools[name], definition) })
	return err
}

// asCaller has an upstream do something that changes nothing, with the caller's own token if it takes one.
func (e *Executor) asCaller(ctx context.Context, spec *policy.Backend, caller intent.Principal, account *intent.Account, do func(context.Context, *mcpbackend.Upstream) error) (err error) {
	upstream := e.lanes.upstreams.find(spec)
	if upstream == nil {
		return errors.New(mcpbackend.Down.Message)
	} else if spec.AsCaller() == nil {
		return do(ctx, upstream)
	}
	deadline, _ := ctx.Deadline()
	unsent := e.lanes.accounts.Use(ctx, backend.Call{Caller: caller, Account: account, SendBy: deadline}, spec, func(ctx context.Context) bool {
		err = do(ctx, upstream)
		return err != nil
	})
	if unsent != nil {
		return e.refusalOf(spec.Name, unsent)
	}
	return err
}

// manageAccounts answers the approver service, which has checked that the person is there.
func (e *Executor) manageAccounts(asked relay.AccountRequest) (reply relay.AccountReply) {
	ctx, cancel := context.WithTimeout(e.alive, relay.AccountTimeout)
	defer cancel()
	p, keeper := e.Policy.Current(), e.lanes.accounts
	var err error
	switch spec := p.Backend(asked.Backend); {
	case asked.Backend == "":
	case spec == nil || !spec.Connects():
		err = intent.Refuse(intent.CodeNotFound, "No backend of that name has people connect their accounts.")
	case asked.Begin:
		reply.Page, err = keeper.Begin(ctx, spec, asked.Person)
	case asked.Remove:
		err = keeper.Remove(ctx, spec, asked.Person, asked.Channel)
	case asked.Finish != nil:
		var r accounts.Record
		if r, err = keeper.Finish(ctx, spec, asked.Person, asked.Channel, *asked.Finish); err == nil {
			_, _ = e.relist(ctx, spec, asked.Person, r, true) // If this fails, the agent's next request lists the tools.
		}
	}
	if err == nil {
		reply.Accounts, err = keeper.List(ctx, p, asked.Person)
	}
	reply.Refusal = e.refusalOf(asked.Backend, err)
	return reply
}
