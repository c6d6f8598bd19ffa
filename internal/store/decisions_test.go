package store_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

func TestWhatAProcessRemembersOfADecisionAuthorizesNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	conn, here := embed(t)
	elsewhere := reopen(t, conn)
	approve := func(s *store.Store, in *intent.Intent) {
		d := intent.Decision{Intent: in.ID, Signature: []byte{byte(len(in.Decisions))}}
		must(t, s.StoreApproval(ctx, d))
		in.Decisions = append(in.Decisions, d)
	}
	approved := func() *intent.Intent {
		in := &intent.Intent{ID: intent.NewID(intent.Hasher("secret").IdempotencyKey(caller, "")), History: []intent.Step{{}}}
		approve(here, in)
		return in
	}
	spend := func(s *store.Store, in *intent.Intent, claim string) (*intent.Spend, error) {
		authority, err := s.LikelyAuthority(ctx, in)
		if must(t, err); !authority.Backs(in) {
			t.Fatal("the record does not back the intent")
		}
		return s.Spend(ctx, authority, intent.Spend{Claim: claim})
	}

	in := approved()
	approve(elsewhere, in)
	if won, err := spend(here, in, "here"); err != nil || won.Claim != "here" {
		t.Errorf("after a second approval elsewhere: %+v, %v", won, err)
	}

	in = approved()
	_, err := spend(elsewhere, in, "elsewhere")
	must(t, err)
	if won, err := spend(here, in, "here"); err != nil || won.Claim != "elsewhere" {
		t.Errorf("after a spend elsewhere: %+v, %v", won, err)
	}

	in = approved()
	js, err := jetstream.New(conn.Conn)
	must(t, err)
	must(t, js.DeleteStream(ctx, "KV_DECISIONS"))
	reopen(t, conn)
	if won, err := spend(here, in, "here"); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("after the bucket was lost: %+v, %v", won, err)
	}
}
