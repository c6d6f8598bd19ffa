package intent_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodgate/nodgate/internal/intent"
)

func TestPackingLosesNothingAndSharesOnlyWhatIsTheSame(t *testing.T) {
	t.Parallel()
	plain := intent.Request{
		Call:  intent.Call{Caller: intent.Principal{Tenant: "tenant", Subject: "requester", Roles: []string{"Ask"}}, Tool: "pay", Arguments: []byte(`{}`)},
		Terms: intent.Terms{Roles: []string{"Approve"}, Quorum: 1, DecideWithin: time.Hour},
	}
	var seq uint64
	pack := func(request intent.Request, like *intent.Intent) *intent.Intent {
		seq++
		event := intent.Ask(intent.NewID(intent.Hasher("secret").IdempotencyKey(request.Caller, "")), request, time.Now())
		event.Seq = seq
		in, err := intent.Start(event)
		if err != nil {
			t.Fatal(err)
		}
		common, own := in.Pack(like)
		if diff := cmp.Diff(in, own.Unpack(common, seq)); diff != "" {
			t.Error(diff)
		}
		return common
	}
	first := pack(plain, nil)
	for name, c := range map[string]struct {
		change func(*intent.Request)
		shares bool
	}{
		"every part of its own": {func(r *intent.Request) {
			r.Arguments, r.Preview, r.Shown, r.Audited = []byte(`{"a":1}`), []byte(`{"b":2}`), []byte(`{"c":3}`), []byte(`{"d":4}`)
			r.Summary, r.Idempotency, r.Salt, r.Trace = "summary", "key", "salt", "trace"
		}, true},
		"other roles": {func(r *intent.Request) { r.Caller.Roles = []string{"Admin"} }, false},
		"other terms": {func(r *intent.Request) { r.Terms.Quorum = 2 }, false},
		"a repeat":    {func(r *intent.Request) { r.Repeat = &intent.Repeat{ID: "earlier"} }, true},
		"a new token": {func(r *intent.Request) { r.Caller.IssuedAt = time.Now() }, true},
	} {
		request := plain
		if c.change(&request); (pack(request, first) == first) != c.shares {
			t.Errorf("%s: want shares = %t", name, c.shares)
		}
	}
}
