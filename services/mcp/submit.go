package mcp

import (
	"context"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/admission"
	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
)

var errKeyReused = intent.Refuse(intent.CodeKeyReused, "This idempotency key was used for a different call. Use a new key.")

// A submission is one gated call on its way to an intent: an earlier one, or a new one.
type submission struct {
	*Server
	tool        *policy.Tool
	call        intent.Call
	idempotency intent.Key
	// unique is set if the call shares its subject with all that have its business key.
	unique bool
	id     intent.ID

	// awaited is an earlier intent that was open when this call came, however soon it ends.
	awaited intent.ID
	// request is kept between tries, so that a lost race costs no second preview.
	request *intent.Request
	// unreserve gives back the place among the caller's open intents, and forfeit the rate limit's ticket.
	unreserve, forfeit func()
}

// submit returns the intent that stands for a call, which is an earlier one if joined is set.
func (s *Server) submit(ctx context.Context, tool *policy.Tool, call intent.Call, idempotencyKey string) (in *intent.Intent, joined bool, err error) {
	sub := &submission{Server: s, tool: tool, call: call}
	if idempotencyKey != "" {
		sub.idempotency = s.Hasher.IdempotencyKey(call.Caller, idempotencyKey)
	}
	key, err := sub.key(ctx)
	if err != nil {
		return nil, false, err
	}
	sub.id = intent.NewID(key)
	mustRead := tool.Spec.RateLimit != ""
	in, err = s.Intents.Advance(ctx, call.Caller.Tenant, key, func(earlier *intent.Intent) (*intent.Event, error) {
		if mustRead {
			// The first try is a guess, and a call must not be counted for an intent that it then joins.
			mustRead = false
			return nil, store.ErrConflict
		}
		if join, err := sub.joins(ctx, earlier); join || err != nil {
			return nil, err
		}
		return sub.ask(ctx, earlier)
	})
	joined = err == nil && in.ID != sub.id
	if sub.unreserve != nil {
		sub.unreserve()
	}
	if err != nil && sub.forfeit != nil {
		sub.forfeit()
	}
	return in, joined, err
}

// key chooses the subject on which the call meets those that it must not duplicate.
func (s *submission) key(ctx context.Context) (key intent.Key, err error) {
	var business string
	business, s.unique, err = s.tool.BusinessKey(s.call)
	switch {
	case err != nil:
		return "", err
	case !s.unique && s.idempotency != "":
		return s.idempotency, nil
	case !s.unique:
		return s.Hasher.CallKey(s.call.Caller, s.tool.Origin(), s.call.Arguments), nil
	}
	if s.idempotency != "" {
		// The subject cannot tell what else the idempotency key has been used for.
		exact := s.Hasher.CallKey(s.call.Caller, s.tool.Origin(), s.call.Arguments)
		if bound, err := s.Intents.Bind(ctx, s.idempotency, exact, s.tool.Spec.Unique.For); err != nil {
			return "", err
		} else if bound != exact {
			return "", errKeyReused
		}
	}
	return s.Hasher.UniqueKey(s.call.Caller.Tenant, s.tool.Origin(), business), nil
}

// sameCall reports whether the earlier intent on the subject asked for this call, under any of the tool's names.
func (s *submission) sameCall(earlier *intent.Intent) bool {
	call := s.call
	// Only an idempotency key's subject is shared with other tools.
	if s.unique || s.idempotency == "" || slices.Contains(s.tool.Names, earlier.Tool) {
		call.Tool = earlier.Tool
	}
	return earlier.Repeats(call)
}

// joins reports whether the earlier intent on the subject answers this call, or refuses the call because of it.
func (s *submission) joins(ctx context.Context, earlier *intent.Intent) (bool, error) {
	if earlier == nil {
		return false, nil
	}
	same := s.sameCall(earlier)
	if same && !earlier.Status.Final() {
		s.awaited = earlier.ID
	}
	switch {
	case s.idempotency != "" && earlier.Idempotency == s.idempotency:
		if !same {
			return false, errKeyReused
		}
		return true, nil
	case earlier.ID == s.awaited:
		return true, nil
	case same && s.idempotency == "" && !s.delivering.has(earlier.ID):
		if unread, err := s.Intents.Unread(ctx, earlier, time.Now()); unread || err != nil {
			return unread, err
		}
	}
	ending, _ := earlier.Ending()
	if s.unique && (!earlier.Status.Final() || earlier.Status.MayHaveHadEffect() && time.Since(ending.At) < s.tool.Spec.Unique.For) {
		return false, s.tool.Duplicate()
	}
	return false, nil
}

// repeats describes the earlier intent, which the call does not join, if that was the same call.
func (s *submission) repeats(earlier *intent.Intent) *intent.Repeat {
	if earlier == nil || !s.sameCall(earlier) {
		return nil
	}
	return earlier.AsRepeat()
}

// ticket names the intent that follows earlier on the subject, of which there is one however many calls race.
func (s *submission) ticket(earlier *intent.Intent) string {
	if earlier == nil {
		return string(s.id.Key())
	}
	return string(earlier.ID)
}

// ask returns the first event of a new intent. The cheap checks come first, and the rate limit before the backend is asked anything.
func (s *submission) ask(ctx context.Context, earlier *intent.Intent) (_ *intent.Event, err error) {
	caller, repeat := s.call.Caller, s.repeats(earlier)
	if refusal := s.Intents.Controls(caller.Tenant).Halted(caller, s.call.Tool, s.tool.Names...); refusal != nil {
		return nil, refusal
	}
	if s.unreserve == nil {
		if err := s.Valve.Admit(s.tool, s.call); err != nil {
			return nil, err
		}
		most := s.Policy.Current().Limits.OpenIntents
		if s.unreserve = s.Intents.Reserve(caller, s.id.Key(), most); s.unreserve == nil {
			return nil, intent.Refuse(intent.CodeTooManyOpen, "You have %d open intents, which is the limit. Wait for one to end, or end one with %s.", most, api.ToolWithdraw)
		}
	}
	if s.forfeit, err = s.takeRate(ctx, s.tool, caller, "", s.ticket(earlier)); err != nil {
		return nil, err
	}
	if s.request == nil || repeat != nil || s.request.Repeat != nil {
		request, err := s.assess(ctx, s.tool, s.call, repeat)
		if err != nil {
			return nil, err
		}
		request.Idempotency, request.Salt = s.idempotency, s.Hasher.Salt(s.id)
		s.request = &request
		s.Notes.KeepPolicy(s.tool.Version, s.tool.Text)
	}
	return intent.Ask(s.id, *s.request, time.Now()), nil
}

// assess is the policy's verdict on a call. Budgets are checked as a courtesy: the executor reserves them.
func (s *Server) assess(ctx context.Context, tool *policy.Tool, call intent.Call, repeat *intent.Repeat) (intent.Request, error) {
	request, err := admission.Prepare(ctx, s.Relay, tool, call, repeat)
	if err != nil {
		return request, err
	}
	charges, err := tool.Charges(request.Call)
	if err != nil {
		return request, err
	}
	return request, s.Intents.Afford(ctx, call.Caller.Tenant, charges)
}

// takeRate counts a call against the tool's rate limit, in a separate window for each kind.
func (s *Server) takeRate(ctx context.Context, tool *policy.Tool, caller intent.Principal, kind, ticket string) (forfeit func(), err error) {
	name := tool.Spec.RateLimit
	if name == "" {
		return nil, nil
	}
	forfeit, retryAt, err := s.Intents.Take(ctx, kind+":"+name, tool.Rate, caller, ticket)
	if retryAt.IsZero() || err != nil {
		return forfeit, err
	}
	refusal := intent.Refuse(intent.CodeRateLimited, "The rate limit %q allows %d calls per %s. Retry in %s.",
		name, tool.Rate.Calls, policy.Span(tool.Rate.Per), policy.Span(time.Until(retryAt).Truncate(time.Second)+time.Second))
	refusal.RetryAt = retryAt.UTC()
	return nil, refusal
}
