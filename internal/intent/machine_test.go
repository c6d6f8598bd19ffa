package intent_test

import (
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/nodgate/nodgate/internal/intent"
)

var (
	epoch     = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	key       = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	publicKey = key.Public().(ed25519.PublicKey)
	hasher    = intent.Hasher("secret")
	requester = person("requester")
)

func person(subject string) intent.Principal {
	return intent.Principal{Tenant: "tenant", Subject: subject, Kind: intent.Person, Roles: []string{"Approve"}, ApproverClient: true}
}

func request(quorum int) intent.Request {
	return intent.Request{
		Call:  intent.Call{Caller: requester, Tool: "pay", Definition: "v1", Arguments: jsontext.Value(`{"amount":9007199254740993}`)},
		Salt:  "salt",
		Terms: intent.Terms{Roles: []string{"Approve"}, Quorum: quorum, DecideWithin: 15 * time.Minute, RunWithin: 5 * time.Minute},
	}
}

func ask(t *testing.T, r intent.Request) (*intent.Intent, *intent.Event) {
	t.Helper()
	event := intent.Ask(intent.NewID(hasher.CallKey(r.Caller, r.Tool, r.Arguments)), r, epoch)
	in, err := intent.Start(event)
	if err != nil {
		t.Fatal(err)
	}
	return in, event
}

// lifecycle is the diagram in docs/architecture.md.
var lifecycle = map[intent.Status][]intent.Status{
	intent.Pending:  {intent.Approved, intent.Denied, intent.Amended, intent.Expired, intent.Withdrawn, intent.Refused, intent.Unknown},
	intent.Approved: {intent.Running, intent.Expired, intent.Withdrawn, intent.Refused, intent.Unknown},
	intent.Running:  {intent.Succeeded, intent.Permitted, intent.Failed, intent.Errored, intent.Unknown, intent.Refused},
	intent.Unknown:  {intent.Succeeded, intent.Permitted, intent.Failed, intent.Errored},
	intent.Errored:  {intent.Succeeded, intent.Failed},
}

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

// anyMove tries a transition without regard for whether it makes sense.
func anyMove(random *rand.Rand, in *intent.Intent, now time.Time) (*intent.Event, error) {
	app, stranger, roleless := person("app"), person("first"), person("roleless")
	app.Kind, stranger.Tenant, roleless.Roles = intent.App, "other", nil
	who := pick(random, person("first"), person("first"), person("second"), person("third"), requester, app, stranger, roleless)
	claim := intent.Claim{ID: pick(random, "a", "a", "b"), SendBy: now.Add(5 * time.Second), Idempotent: in.Terms.Quorum == 2}
	switch random.IntN(24) {
	case 23:
		return in.Tell(who, intent.Report{}, now)
	case 22:
		return in.EndJob(intent.Outcome{Status: pick(random, intent.Statuses...)}, now)
	case 21:
		return in.Reconcile(intent.Outcome{Status: pick(random, intent.Statuses...)}, now)
	case 20:
		return in.Restore(now)
	case 0:
		return in.Withdraw(who, now)
	case 1:
		return in.Expire(now)
	case 2:
		return in.Refuse(intent.Refuse(intent.CodePolicyChanged, "no"), now)
	case 3, 4, 5, 6:
		return in.Claim(claim, now)
	case 7, 8, 9:
		return in.Answer(claim, intent.Outcome{Status: pick(random, intent.Statuses...)}, now)
	case 10, 11, 12:
		return in.Resolve(intent.Resolution{By: who, Status: pick(random, intent.Succeeded, intent.Failed, intent.Denied), Reason: "checked"}, now)
	}
	return in.Decide(intent.Decision{
		By: who, At: now, Digest: pick(random, in.Digest, in.Digest, in.Digest, "sha256:other"),
		Verdict: pick(random, intent.Approve, intent.Approve, intent.Approve, intent.Approve, intent.Deny, intent.Amend, "maybe"), Successor: pick(random, in.ID, ""),
	}, key)
}

func TestRandomHistoriesKeepThePromises(t *testing.T) {
	t.Parallel()
	taken := map[[2]intent.Status]bool{}
	for seed := range uint64(600) {
		random, now := rand.New(rand.NewPCG(seed, 0)), epoch
		in, first := ask(t, request(random.IntN(3)))
		log := []*intent.Event{first}
		for range 60 {
			now = now.Add(pick(random, 0, time.Second, time.Second, 3*time.Second, 10*time.Second, pick(random, time.Minute, 2*time.Minute, 10*time.Minute)))
			before := fmt.Sprintf("%+v", *in)
			event, err := anyMove(random, in, now)
			next := in
			if err == nil {
				if next, err = in.Apply(event); err != nil {
					t.Fatalf("seed %d: a proposed %s does not apply: %v", seed, event.Type, err)
				}
				log = append(log, event)
			}
			if fmt.Sprintf("%+v", *in) != before {
				t.Fatalf("seed %d: a shared intent was modified", seed)
			}
			if broken := brokenPromise(in, next, now); broken != "" {
				t.Fatalf("seed %d: %s, going from %s to %s", seed, broken, in.Status, next.Status)
			}
			taken[[2]intent.Status{in.Status, next.Status}] = true
			in = next
		}
		if stored := replay(t, log); !reflect.DeepEqual(stored, in) {
			t.Fatalf("seed %d: the stored log folds to\n%+v\nwant\n%+v", seed, stored, in)
		}
	}
	for from, tos := range lifecycle {
		for _, to := range tos {
			if !taken[[2]intent.Status{from, to}] {
				t.Errorf("no history went from %s to %s", from, to)
			}
		}
	}
}

func brokenPromise(in, next *intent.Intent, now time.Time) string {
	var approvers []string
	for _, d := range next.Decisions {
		if d.Verdict == intent.Approve {
			approvers = append(approvers, d.By.Subject)
		}
		if d.By.Tenant != "tenant" || !slices.Contains([]string{"first", "second", "third"}, d.By.Subject) || d.Digest != in.Digest {
			return "a decision was accepted from somebody without a say, or on another call"
		}
	}
	slices.Sort(approvers)
	started := in.Status != intent.Running && next.Status == intent.Running
	switch {
	case in.Status != next.Status && !slices.Contains(lifecycle[in.Status], next.Status):
		return "the lifecycle has no such step"
	case in.Waiting() && next.Status == intent.Unknown && next.Outcome.Code != intent.CodeRestored:
		return "it is unknown without a claim or a restore"
	case started && len(slices.Compact(approvers)) < in.Terms.Quorum:
		return "it runs without its quorum"
	case started && next.Authorize(in.Terms, []ed25519.PublicKey{publicKey}, now) != nil:
		return "it runs on decisions that do not verify"
	case next.Status == intent.Refused && len(next.Claims) > 1:
		return "it is refused after a takeover"
	case len(next.Claims) > len(in.Claims) && !started && now.Before(in.Holder().SendBy):
		return "it was taken from a claim that may still send"
	case in.Status != next.Status && in.Status.Settled():
		return "a settled status changed"
	case next.Status.Open() != (next.Outcome == nil):
		return "its outcome does not match its status"
	}
	return ""
}

func replay(t *testing.T, log []*intent.Event) (in *intent.Intent) {
	t.Helper()
	for _, event := range log {
		var stored intent.Event
		data, err := json.Marshal(event, jsonv1.FormatDurationAsNano(true))
		if err == nil {
			err = json.Unmarshal(data, &stored, jsonv1.FormatDurationAsNano(true))
		}
		if err == nil && in == nil {
			in, err = intent.Start(&stored)
		} else if err == nil {
			in, err = in.Apply(&stored)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return in
}
