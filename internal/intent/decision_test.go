package intent_test

import (
	"crypto/ed25519"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
)

func approve(t *testing.T, in *intent.Intent, by intent.Principal, at time.Time, key ed25519.PrivateKey) *intent.Intent {
	t.Helper()
	event, err := in.Decide(intent.Decision{By: by, At: at, Digest: in.Digest, Verdict: intent.Approve}, key)
	if err == nil {
		in, err = in.Apply(event)
	}
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func TestADecisionIsGoodForOneExactCall(t *testing.T) {
	t.Parallel()
	pending, _ := ask(t, request(1))
	approved := approve(t, pending, person("first"), epoch, key)
	if err := approved.Authorize(approved.Terms, []ed25519.PublicKey{publicKey}, epoch); err != nil {
		t.Fatal(err)
	}
	_, otherKey, _ := ed25519.GenerateKey(nil)
	for name, tamper := range map[string]func(*intent.Intent){
		"another intent":     func(in *intent.Intent) { in.ID = intent.NewID(in.ID.Key()) },
		"another tenant":     func(in *intent.Intent) { in.Caller.Tenant, in.Decisions[0].By.Tenant = "other", "other" },
		"another caller":     func(in *intent.Intent) { in.Caller.Subject = "other" },
		"another tool":       func(in *intent.Intent) { in.Tool = "other" },
		"another definition": func(in *intent.Intent) { in.Definition = "v2" },
		"other arguments":    func(in *intent.Intent) { in.Arguments = jsontext.Value(`{"amount":9007199254740992}`) },
		"another approver":   func(in *intent.Intent) { in.Decisions[0].By.Subject = "second" },
		"more roles":         func(in *intent.Intent) { in.Decisions[0].By.Roles = []string{"Approve", "More"} },
		"a later deadline":   func(in *intent.Intent) { in.Decisions[0].Deadline = epoch.Add(time.Hour) },
		"a later time":       func(in *intent.Intent) { in.Decisions[0].At = epoch.Add(time.Second) },
		"another key":        func(in *intent.Intent) { *in = *approve(t, pending, person("first"), epoch, otherKey) },
	} {
		in := *approved
		in.Decisions = slices.Clone(in.Decisions)
		tamper(&in)
		if refusal := intent.AsRefusal(in.Authorize(in.Terms, []ed25519.PublicKey{publicKey}, epoch)); refusal == nil || refusal.Code != intent.CodeBadDecision {
			t.Errorf("%s: got %v, want a bad decision", name, refusal)
		}
	}
}

func TestRunWithinCountsFromTheLastApproval(t *testing.T) {
	t.Parallel()
	in, _ := ask(t, request(2))
	in = approve(t, in, person("first"), epoch, key)
	last := epoch.Add(14 * time.Minute)
	in = approve(t, in, person("second"), last, key)

	if err := in.Authorize(in.Terms, []ed25519.PublicKey{publicKey}, last.Add(5*time.Minute-1)); err != nil {
		t.Errorf("just in time: %v", err)
	}
	if in.Authorize(in.Terms, []ed25519.PublicKey{publicKey}, last.Add(5*time.Minute)) == nil {
		t.Error("authorized at the deadline")
	}
}

func TestOnePersonCountsOnce(t *testing.T) {
	t.Parallel()
	in, _ := ask(t, request(2))
	in = approve(t, in, person("first"), epoch, key)
	in.Decisions = append(in.Decisions, in.Decisions[0])
	if in.Authorize(in.Terms, []ed25519.PublicKey{publicKey}, epoch) == nil {
		t.Error("a decision copied twice made a quorum of two")
	}
}
