package mcp

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A keying is a call's keys under one generation of the call key. New intents are made under the one
// in force, and the earlier ones still find the intents from before a rotation.
type keying struct {
	generation int
	// hasher is nil if the generation is lost.
	hasher intent.Hasher
	// key is that of the subject on which the call meets those that it must not duplicate.
	key, idempotency intent.Key
}

func (s *Server) newSubmission(ctx context.Context, tool *policy.Tool, call intent.Call, idempotencyKey string) (*submission, error) {
	business, unique, err := tool.BusinessKey(call)
	if err != nil {
		return nil, err
	}
	generations, err := s.generations(ctx)
	if err != nil {
		return nil, err
	}
	sub := &submission{Server: s, tool: tool, call: call, unique: unique, idempotent: idempotencyKey != ""}
	for _, generation := range generations {
		k := keying{generation: generation}
		if k.hasher, err = s.Chain.Hasher(ctx, generation); err != nil {
			return nil, err
		}
		if sub.idempotent {
			k.idempotency = k.hasher.IdempotencyKey(call.Caller, idempotencyKey)
		}
		if k.key = k.idempotency; unique {
			k.key = k.hasher.UniqueKey(call.Caller.Tenant, tool.Origin(), business)
		} else if !sub.idempotent {
			k.key = sub.exact(k)
		}
		sub.keyings = append(sub.keyings, k)
	}
	if sub.keyings[0].hasher == nil {
		return nil, intent.Refuse(intent.CodeUnavailable, "The gateway's call key is lost. Tell the gateway's operator.")
	}
	sub.id = intent.NewID(sub.keyings[0].key)
	return sub, sub.bind(ctx)
}

func (s *submission) exact(k keying) intent.Key {
	return k.hasher.CallKey(s.call.Caller, s.tool.Origin(), s.call.Arguments)
}

// bind ties the idempotency key to the call where a business key's subject cannot tell what else it has been used for.
func (s *submission) bind(ctx context.Context) error {
	if !s.unique || !s.idempotent {
		return nil
	}
	for i, k := range slices.Backward(s.keyings) {
		bound, err := s.Bindings.Bound(ctx, k.idempotency)
		if i == 0 && bound == "" && err == nil {
			bound, err = s.Bindings.Bind(ctx, k.idempotency, s.exact(k), s.tool.Spec.Unique.For)
		}
		if err != nil {
			return err
		} else if bound != "" && bound != s.exact(k) {
			return errKeyReused
		}
	}
	return nil
}

// madeBefore returns the intent that the idempotency key has made on a business key's subject, where other calls may have followed it.
func (s *submission) madeBefore(ctx context.Context, newest *intent.Intent) (*intent.Intent, error) {
	if !s.unique || !s.idempotent {
		return nil, nil
	}
	for i, k := range s.keyings {
		if k.hasher == nil || i == 0 && newest == nil {
			continue
		}
		switch own, err := s.intentsUnder(k).MadeUnder(ctx, s.call.Caller.Tenant, k.key, k.idempotency); {
		case err != nil:
			return nil, err
		case own == nil || s.Directives.Keys().Stray(own):
		case !s.sameCall(own):
			return nil, errKeyReused
		default:
			return own, nil
		}
	}
	return nil, nil
}

// intentsUnder returns where to look for the intents of a keying. No append will show a look under a replaced key
// to have been behind, so it has to be proven while a leader from before the replacement could still answer.
func (s *Server) intentsUnder(k keying) *intents.Store {
	if history := s.Directives.Keys(); k.generation < history.CallGeneration() && time.Since(history.CallKeySince()).Abs() < log.StaleFor {
		return s.Intents.Proven()
	}
	return s.Intents
}

// generations returns those of the call key under which intents may still be stored, newest first.
func (s *Server) generations(ctx context.Context) ([]int, error) {
	history := s.Directives.Keys()
	if history.CallGeneration() == 0 {
		return []int{0}, nil
	}
	oldest, err := s.oldest.seq(ctx, s.Intents)
	return history.CallGenerationsAfter(oldest), err
}

// An oldestRecord is a place in the log before which retention has left no intent.
type oldestRecord struct {
	mu    sync.Mutex
	known uint64
	at    time.Time
}

func (o *oldestRecord) seq(ctx context.Context, s *intents.Store) (uint64, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.at) < time.Minute {
		return o.known, nil
	}
	first, err := s.Log.Next(ctx, intents.Filter, o.known)
	if first != nil {
		o.known, o.at = first.Seq, time.Now()
	}
	return o.known, err
}
