package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"reflect"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/admission"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

var errKeyReused = intent.Refuse(intent.CodeKeyReused, "This idempotency key was used for a different call. Use a new key.")

// A submission is one gated call on its way to an intent: an earlier one, or a new one.
type submission struct {
	*Server
	tool *policy.Tool
	call intent.Call
	// keyings has the call's keys under each call key that is still needed, the one in force first.
	keyings []keying
	// unique is set if the call shares its subject with all that have its business key, and idempotent if it has an idempotency key.
	unique, idempotent bool

	id intent.ID
	// amends is set for a call that an approver has made of another, and place for a step of a plan.
	amends *intent.Amendment
	place  *intent.Place
	// decideWithin is set for a step, since the steps of a plan expire together.
	decideWithin time.Duration
	// unready, if set, refuses the call unless it joins an earlier one.
	unready *intent.Refusal
	// awaited is an earlier intent that was open when this call came, however soon it ends.
	awaited intent.ID
	// request is kept between tries, so that a lost race costs no second preview.
	request *intent.Request
	// placed is set once the call counts among its caller's open intents, and forfeit gives back the rate limit's ticket.
	placed  bool
	forfeit func()
}

// submit returns the intent that stands for a call, which is an earlier one if joined is set.
func (s *Server) submit(ctx context.Context, tool *policy.Tool, call intent.Call, idempotencyKey string, unready *intent.Refusal) (in *intent.Intent, joined bool, err error) {
	for {
		sub, err := s.newSubmission(ctx, tool, call, idempotencyKey)
		if err == nil {
			sub.unready = unready
			in, err = sub.store(ctx)
		}
		if err != nil {
			return nil, false, err
		}
		// Two callers that shared a permit would both act. Without a key, nothing says that they are one.
		if in.ID != sub.id && tool.Permit() && idempotencyKey == "" && in.Status != intent.Unknown {
			idempotencyKey = rand.Text()
			continue
		}
		history, err := s.Directives.KeysAt(ctx, in.Origin())
		if err != nil || !history.Stray(in) {
			return in, in.ID != sub.id, err
		}
		// The call key was replaced meanwhile. If this fails, the other services refuse the intent.
		if _, err := s.Intents.Change(ctx, in.Ref(), func(in *intent.Intent) (*intent.Event, error) { return control.RefuseStray(in, time.Now()) }); err != nil {
			return nil, false, err
		}
	}
}

func (s *submission) store(ctx context.Context) (*intent.Intent, error) {
	var joined *intent.Intent
	caller, key := s.call.Caller, s.id.Key()
	// A guess must not count a call against a rate limit for an intent that it then joins.
	likelyNew := s.tool.Spec.RateLimit == "" && s.View.Find(key) == nil
	in, err := s.Intents.Advance(ctx, caller.Tenant, key, likelyNew, func(earlier *intent.Intent) (_ *intent.Event, err error) {
		var repeat *intent.Repeat
		if joined, repeat, err = s.meet(ctx, earlier); joined != nil || err != nil {
			return nil, err
		}
		return s.ask(ctx, earlier, repeat)
	})
	if joined != nil || err != nil {
		s.giveBack(err != nil)
	}
	return cmp.Or(joined, in), err
}

// try makes every check of store, and stores nothing. It returns the earlier intent that would answer the call, if there is one.
func (s *submission) try(ctx context.Context) (joined *intent.Intent, err error) {
	_, err = s.Intents.Advance(ctx, s.call.Caller.Tenant, s.id.Key(), false, func(earlier *intent.Intent) (_ *intent.Event, err error) {
		var repeat *intent.Repeat
		if joined, repeat, err = s.meet(ctx, earlier); joined == nil && err == nil {
			_, err = s.ask(ctx, earlier, repeat)
		}
		return nil, err
	})
	return joined, err
}

// giveBack undoes what ask took for an intent that was not made. A call that joins another shares its ticket.
func (s *submission) giveBack(ticket bool) {
	if s.placed {
		s.open.free(s.call.Caller.Party(), s.id.Key())
	}
	if ticket && s.forfeit != nil {
		s.forfeit()
	}
	s.placed, s.forfeit = false, nil
}

// meet takes the newest intent on the call's subject. It returns the intent that answers the call, or the one that it repeats, or neither.
func (s *submission) meet(ctx context.Context, earlier *intent.Intent) (joined *intent.Intent, repeat *intent.Repeat, err error) {
	if own, err := s.madeBefore(ctx, earlier); own != nil || err != nil {
		return own, nil, err
	}
	under := s.keyings[0]
	for _, older := range s.keyings[1:] {
		if older.hasher == nil {
			repeat = intent.Forgotten
		}
		if earlier != nil || repeat != nil {
			continue
		}
		under = older
		if earlier, err = s.intentsUnder(older).Newest(ctx, s.call.Caller.Tenant, older.key, func(in *intent.Intent) bool { return !s.Directives.Keys().Stray(in) }); err != nil {
			return nil, nil, err
		}
	}
	if earlier == nil {
		return nil, repeat, nil
	}
	switch join, err := s.joins(ctx, earlier, under.idempotency); {
	case err != nil:
		return nil, nil, err
	case join:
		return earlier, nil, nil
	case !s.sameCall(earlier):
	// An intent from after a loss of keys says nothing about those before it, and replaces that warning only with a stronger one.
	case repeat == nil || earlier.Status.MayHaveHadEffect() && earlier.AsRepeat().NeedsPerson(time.Now()):
		repeat = earlier.AsRepeat()
	}
	return nil, repeat, nil
}

// sameCall reports whether the earlier intent on the subject asked for this call, under any of the tool's names.
func (s *submission) sameCall(earlier *intent.Intent) bool {
	call := s.call
	// Only an idempotency key's subject is shared with other tools.
	if s.unique || !s.idempotent || slices.Contains(s.tool.Names, earlier.Tool) {
		call.Tool = earlier.Tool
	}
	if !earlier.HasText() && !s.unique {
		call.Arguments, call.Caller.Project = nil, "" // They were lost with the data key, and the subject has to vouch for them.
	}
	return earlier.Repeats(call)
}

// joins reports whether the earlier intent on the subject answers this call, or refuses the call because of it.
func (s *submission) joins(ctx context.Context, earlier *intent.Intent, idempotency intent.Key) (bool, error) {
	same := s.sameCall(earlier)
	if same && !earlier.Status.Final() {
		s.awaited = earlier.ID
	}
	switch {
	case s.idempotent && earlier.Idempotency == idempotency:
		if !same {
			return false, errKeyReused
		}
		return true, nil
	case earlier.ID == s.awaited || earlier.ID == s.id:
		return true, nil
	case s.amends != nil: // An approver's call is a new one, whatever the agent has yet to read.
	case same && earlier.Status == intent.Amended && s.place == nil:
		if stands, err := s.amendmentStands(ctx, earlier); stands || err != nil {
			return stands, err
		}
	case same && !s.idempotent && !s.delivering.has(earlier.ID) && earlier.AsRepeat().Recent(time.Now()) && !s.tool.Permit():
		if unread, err := s.unread(ctx, earlier.ID); unread || err != nil {
			return unread, err
		}
	}
	ending, _ := earlier.Ending()
	if s.unique && (!earlier.Status.Final() || earlier.Status.MayHaveHadEffect() && time.Since(ending.At) < s.tool.Spec.Unique.For) {
		return false, s.tool.Duplicate()
	}
	return false, nil
}

// unread sees every note that another replica has stored.
func (s *Server) unread(ctx context.Context, id intent.ID) (bool, error) {
	end, err := s.Intents.End(ctx)
	if err != nil {
		return false, err
	}
	return s.View.Unread(ctx, id, end)
}

// ticket names the intent that follows earlier on the subject, of which there is one however many calls race.
func (s *submission) ticket(earlier *intent.Intent) string {
	if earlier == nil {
		return string(s.id.Key())
	}
	return string(earlier.ID)
}

// ask returns the first event of a new intent. The cheap checks come first, and the rate limit before the backend is asked anything.
func (s *submission) ask(ctx context.Context, earlier *intent.Intent, repeat *intent.Repeat) (_ *intent.Event, err error) {
	caller := s.call.Caller
	halted := s.Directives.Refusal(ctx, caller.Tenant, func(c control.State) *intent.Refusal { return c.Halted(caller, s.call.Tool, s.tool.Names...) })
	if refusal := cmp.Or(halted, s.unready); refusal != nil {
		return nil, refusal
	}
	if !s.placed {
		if err := s.Valve.Admit(s.tool, s.call); err != nil {
			return nil, err
		}
		// An amendment takes the room of the call that it ends.
		if s.amends == nil {
			if err := s.takePlace(ctx, caller.Party(), s.id.Key(), s.place != nil); err != nil {
				return nil, err
			}
		}
		s.placed = true
	}
	if s.amends == nil {
		forfeit, err := s.takeRate(ctx, s.tool, caller, "", s.ticket(earlier))
		if err != nil {
			return nil, err
		} else if forfeit != nil {
			s.forfeit = forfeit
		}
	}
	if s.request == nil || !reflect.DeepEqual(repeat, s.request.Repeat) {
		request, err := s.assess(ctx, s.tool, intent.Request{Call: s.call, Repeat: repeat, Amends: s.amends, Place: s.place})
		if err != nil {
			return nil, err
		}
		own := s.keyings[0]
		request.KeyGeneration, request.Idempotency = own.generation, own.idempotency
		request.Terms.DecideWithin = cmp.Or(s.decideWithin, request.Terms.DecideWithin)
		s.request = &request
		s.Notes.KeepPolicy(s.tool.Version, s.tool.Text)
	}
	s.request.Salt = s.keyings[0].hasher.Salt(s.id)
	return intent.Ask(s.id, *s.request, time.Now()), nil
}

// assess is the policy's verdict on a call. Budgets are checked as a courtesy: the executor reserves them.
func (s *Server) assess(ctx context.Context, tool *policy.Tool, request intent.Request) (intent.Request, error) {
	request, err := admission.Prepare(ctx, s.Relay, tool, request)
	if err != nil {
		return request, err
	}
	charges, err := tool.Charges(request.Call)
	if err != nil {
		return request, err
	}
	return request, s.Budgets.Afford(ctx, request.Caller.Tenant, charges)
}

// takeRate counts a call against the tool's rate limit, in a separate window for each kind.
func (s *Server) takeRate(ctx context.Context, tool *policy.Tool, caller intent.Principal, kind, ticket string) (forfeit func(), err error) {
	name := tool.Spec.RateLimit
	if name == "" {
		return nil, nil
	}
	forfeit, retryAt, err := s.Rates.Take(ctx, kind+":"+name, tool.Rate.Calls, tool.Rate.Per, caller, ticket)
	if retryAt.IsZero() || err != nil {
		return forfeit, err
	}
	refusal := intent.Refuse(intent.CodeRateLimited, "The rate limit %q allows %d calls per %s. Retry in %s.",
		name, tool.Rate.Calls, policy.Span(tool.Rate.Per), policy.Span(time.Until(retryAt).Truncate(time.Second)+time.Second))
	refusal.RetryAt = retryAt.UTC()
	return nil, refusal
}
