package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
)

// successorWithin is how long after an amendment its intent can still be made. One that is missing later has been erased.
const successorWithin = time.Minute

// serveAmend is asked by the approver service: first whether an intent can be amended, and then for its successor.
func (s *Server) serveAmend(asked relay.Amending) (reply relay.Amended) {
	in, err := s.Intents.Get(s.Alive, asked.Ref)
	switch {
	case err != nil:
	case asked.Arguments != nil:
		reply.ID, err = s.tryAmendment(s.Alive, in, asked.Arguments)
	default:
		if in, err = s.successor(s.Alive, in); err == nil {
			reply.ID, reply.Digest = in.ID, in.Digest
		}
	}
	if reply.Refusal = intent.AsRefusal(err); err != nil && reply.Refusal == nil {
		s.Log.Error("amending an intent", "intent", asked.Ref.ID, "error", err)
		reply.Refusal = intent.Refuse(intent.CodeUnavailable, "The gateway's store is unavailable. Try again later.")
	}
	return reply
}

func (s *Server) newAmendment(ctx context.Context, in *intent.Intent, arguments jsontext.Value) (*submission, error) {
	tool, _, err := s.Policy.Current().Review(in, time.Now())
	if err != nil {
		return nil, err
	}
	call, err := tool.Amend(in, arguments)
	if err != nil {
		return nil, err
	}
	call.Account = in.Account
	sub, err := s.newSubmission(ctx, tool, call, "")
	if err == nil {
		sub.amends = in.AsAmended()
	}
	return sub, err
}

// tryAmendment returns the ID that the changed call would have, if it passes every check of a new one.
func (s *Server) tryAmendment(ctx context.Context, in *intent.Intent, arguments jsontext.Value) (intent.ID, error) {
	sub, err := s.newAmendment(ctx, in, arguments)
	if err != nil {
		return "", err
	}
	var joined *intent.Intent
	if sub.id.Key() == in.ID.Key() {
		_, err = sub.ask(ctx, in, nil) // The two have one business key, which the first is about to free.
	} else {
		joined, err = sub.try(ctx)
	}
	if joined != nil {
		return "", errTwin(joined)
	}
	return sub.id, err
}

func errTwin(twin *intent.Intent) error {
	return intent.Refuse(intent.CodeDuplicate, "An identical call is intent %s, whose status is %s. See to that one first.", twin.ID, twin.Status)
}

// successor returns the intent that an amended one has become, and makes it if nobody has yet. Its ID is in the amendment, so there is only one.
func (s *Server) successor(ctx context.Context, in *intent.Intent) (*intent.Intent, error) {
	d := in.Amendment()
	if d == nil {
		return nil, intent.ErrNotFound
	}
	next, err := s.Intents.Get(ctx, intent.Ref{Tenant: in.Caller.Tenant, ID: d.Successor})
	if !errors.Is(err, intent.ErrNotFound) || time.Since(d.At) > successorWithin {
		return next, err
	}
	sub, err := s.newAmendment(ctx, in, d.Arguments)
	if err != nil {
		return nil, err
	} else if sub.id.Key() != d.Successor.Key() {
		return nil, intent.Refuse(intent.CodeUnavailable, "The gateway's call key was replaced just then.")
	}
	sub.id = d.Successor
	if next, err = sub.store(ctx); err == nil && next.ID != d.Successor {
		return nil, errTwin(next)
	}
	return next, err
}

// latest follows amendments to the intent that now stands for a call. That is an amended one only if its successor could not be made.
func (s *Server) latest(ctx context.Context, in *intent.Intent) (*intent.Intent, error) {
	for in.Status == intent.Amended {
		next, err := s.successor(ctx, in)
		if intent.AsRefusal(err) != nil {
			return in, nil //nolint:nilerr // The amended intent says that nothing ran.
		} else if err != nil {
			return in, err
		}
		in = next
	}
	return in, nil
}

// amendmentStands reports whether what an approver made of a call answers that call when it is sent again. Otherwise both could run.
func (s *Server) amendmentStands(ctx context.Context, amended *intent.Intent) (bool, error) {
	in, err := s.latest(ctx, amended)
	switch {
	case err != nil || !in.Status.Final():
		return err == nil, err
	case !in.AsRepeat().Recent(time.Now()) || s.delivering.has(in.ID) && !in.Status.MayHaveHadEffect():
		return false, nil
	case in.Status.MayHaveHadEffect() && in.Status != intent.Permitted:
		return true, nil
	}
	return s.unread(ctx, in.ID)
}

// changed tells an agent what an approver has made of its call.
func changed(in *intent.Intent) string {
	var changes []string
	for _, change := range in.Changes() {
		changes = append(changes, change.String())
	}
	return fmt.Sprintf("An approver changed your call: %s. Your own call did not run, and this result is that of the changed one, intent %s. Do not send yours again.",
		cmp.Or(strings.Join(changes, "; "), "in the end, nothing"), in.ID)
}
