//go:build unix

package keys_test

import (
	"crypto/ed25519"
	"io"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// openInbox signs in, and returns a function that gets a page in that session.
func openInbox(t *testing.T, person *rig.User) (get func(path string) string) {
	jar, err := cookiejar.New(nil)
	rig.Must(t, err)
	browser := &http.Client{Jar: jar}
	visit := func(method, url string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
		rig.Must(t, err)
		response, err := browser.Do(request)
		rig.Must(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		rig.Must(t, err)
		return string(page)
	}
	link := rig.As[api.InboxLink](person.Do(http.MethodPost, "/v1/inbox/links", nil)).URL
	rig.Contains(t, visit(http.MethodPost, link), signedIn)
	gate, _, _ := strings.Cut(link, "/inbox")
	return func(path string) string { return visit(http.MethodGet, gate+path) }
}

const signedIn = "Waiting for you"

func TestOnlyACompromiseVoidsWhatIsUnspent(t *testing.T) {
	t.Parallel()
	for cause, flags := range map[string][]string{"": nil, "compromised": {"--compromised"}} {
		t.Run("cause "+cause, func(t *testing.T) {
			t.Parallel()
			r := rig.Prepare(t, bank)
			r.StartNATS()
			f := whole(r.Start(gateway.MCP, gateway.Approver, gateway.Audit))
			agent, inbox := f.agent(), openInbox(t, f.first())
			approved, half := agent.Ask("pay", `{"amount":1}`), agent.Ask("pair", `{}`)
			f.first().Approve(approved)
			f.first().Approve(half)
			rig.As[struct{}](f.first().Do(http.MethodPost, "/v1/grants", api.GrantRequest{Tool: "pay", Arguments: []byte(`{"amount":2}`), Subject: "requester"}))
			rig.As[struct{}](f.first().Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "pay", When: "args.amount == 3", For: "1h", Subject: "requester"}))

			run(t, on(r, append([]string{"rotate", "decision"}, flags...)...)...)
			rig.Equal(t, replacements(r, f.audit), []string{strings.TrimSpace("decision " + cause)})
			r.Start(gateway.Executor)
			f.second().Approve(half)
			all := []api.Handle{approved, half, agent.Call("pay", `{"amount":2}`).Handle, agent.Call("pay", `{"amount":3}`).Handle}
			if rig.Equal(t, strings.Contains(inbox("/inbox"), signedIn), cause == ""); cause != "" {
				// Only the votes given since count, and the same person can give another.
				for _, h := range all {
					rig.Equal(t, f.first().Intent(h.ID).Status, intent.Pending)
				}
				r.Backend.WantEffects(0)
				for _, h := range all {
					f.first().Approve(h)
				}
				rig.Equal(t, slices.ContainsFunc(f.audit.Audit(), func(e entry.Entry) bool { return e.Event == "votes_voided" }), true)
			}
			for _, h := range all {
				agent.Await(h.ID).Want(intent.Succeeded)
			}
			r.Backend.WantEffects(len(all))
		})
	}
}

func oldKey(r *rig.Rig, file string) ed25519.PrivateKey {
	key, err := keyfile.ReadPrivate(filepath.Join(dirOf(r).Path, file))
	rig.Must(r.T, err)
	return key
}

func TestACompromisedDecisionKeySignsNothingThatCounts(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	p, old, ctx := live(r, whole(r.Node)), oldKey(r, "decision.key"), t.Context()
	intruder := forge.Beside(r).Read(p.half.ID).Decisions[0].By
	run(t, on(r, "rotate", "decision", "--compromised")...)
	forger := forge.Beside(r)
	give := func(e control.Event) {
		e.At = time.Now().UTC()
		forger.State.Directives.Known(e.By.Tenant).Stamp(&e)
		intents := forger.State.Store.Log(store.Intents)
		last, err := intents.Last(ctx, directives.Subject(e.By.Tenant))
		rig.Must(t, err)
		w, err := directives.Encode(&e, last.Seq, old, forger.State.Keys.Chain)
		rig.Must(t, err)
		_, err = intents.Append(ctx, w)
		rig.Must(t, err)
	}
	give(control.Event{By: intruder, Resume: &forger.State.Directives.Known(rig.Tenant).Halts[0]})
	// This one says that the old key has only now come into force.
	stranger, _, err := ed25519.GenerateKey(nil)
	rig.Must(t, err)
	give(control.Event{Rotation: &control.Rotation{Key: "decision", Public: old.Public().(ed25519.PublicKey), Previous: stranger}})

	r.Restart()
	f := whole(r.Node)
	for _, h := range []api.Handle{p.waiting, f.agent().Ask("pay", `{"amount":9}`)} {
		_, err = forger.Change(ctx, intent.Ref{Tenant: rig.Tenant, ID: h.ID}, func(in *intent.Intent) (*intent.Event, error) {
			return in.Decide(intent.Decision{Verdict: intent.Approve, Digest: in.Digest, By: intruder, Channel: "api", At: time.Now()}, old)
		})
		rig.Must(t, err)
		rig.Eventually(t, "the vote to be thrown out", func() bool {
			status := f.first().Intent(h.ID).Status
			return status == intent.Pending || status == intent.Refused
		})
	}
	p.wantLimits(f)
	rig.Equal(t, len(rig.As[api.HaltList](f.admin().Do(http.MethodGet, "/v1/halts", nil)).Halts), 1)
	rig.Equal(t, len(slices.DeleteFunc(r.Audit(), func(e entry.Entry) bool { return e.Event != "directive_ignored" })), 2)
}

func TestACompromisedAuditKeySignsNothingThatCounts(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	f := whole(r.Node)
	p, before, export := live(r, f), f.auditor(t, "key"), save(t, f.auditor(t, "export"))
	s := forge.Beside(r).State
	stale, err := s.Audit.Head(t.Context())
	rig.Must(t, err)
	run(t, on(r, "rotate", "audit", "--compromised")...)
	list := f.auditor(t, "key")
	rig.Equal(t, replacements(r, r.Node), []string{"audit compromised"})
	rig.Contains(t, list, proof.CompromisedMark+before)
	// Nobody can tell when a signature was made, so none counts, even for a verifier who has kept the old line too.
	for _, signed := range []string{export, p.receipt} {
		rig.Contains(t, refused(t, "audit", "verify", "--key", before+list, signed), "replaced as compromised")
	}
	// The new key vouches for the same history.
	run(t, "audit", "verify", "--key", list, "--since", p.checkpoint, save(t, f.auditor(t, "export")))
	run(t, "audit", "verify", "--key", list, "--arguments", `{"to":"history"}`, save(t, f.auditor(t, "receipt", string(p.done.ID))))

	// A head by the old key is not extended or adopted, whether that key's file is here, or the only one here.
	r.Stop()
	head, err := s.Audit.Head(t.Context())
	rig.Must(t, err)
	signer, err := proof.NewSigner(stale.Origin, oldKey(r, "audit.1.key"))
	rig.Must(t, err)
	stale.Seq = head.Seq + 1
	rig.Must(t, s.Audit.Append(t.Context(), stale, signer))
	wantNoStart(r, "not signed by an audit key")
	remove(t, dirOf(r).Path, "audit.2.key")
	wantNoStart(r, "no audit.N.key that still counts")
	rig.Contains(t, refused(t, on(r, "recover", "audit", "--yes")...), "tampered with")
}

func wantNoStart(r *rig.Rig, phrases ...string) {
	r.T.Helper()
	_, err := r.TryStart()
	if err == nil {
		r.T.Fatal("the gateway started")
	}
	rig.Contains(r.T, err.Error(), phrases...)
}

func TestACompromisedDataKeyTakesTheCallKeyWithIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	p := live(r, whole(r.Node))
	run(t, on(r, "rotate", "data", "--compromised")...)
	rig.Equal(t, replacements(r, r.Node), []string{"data compromised", "call compromised"})
	p.wantAll(whole(r.Node))
	r.Stop()
	remove(t, dirOf(r).Path, "data.2.key")
	wantNoStart(r, "nodgate keys recover data")
}

func TestARotationAfterALeakTrustsOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	p := live(r, whole(r.Node))
	// A process with a directory of its own keeps each try from getting past the files.
	apart := rig.Prepare(t, bank)
	apart.NATSURL, apart.Provider, apart.Backend = r.NATSURL, r.Provider, r.Backend
	copyKeys(t, dirOf(r).Path, dirOf(apart).Path)
	elsewhere := apart.Start()
	rig.Contains(t, refused(t, on(r, "rotate", "all", "--wait=0s")...), "no key has been replaced yet")
	rig.Contains(t, refused(t, on(r, "rotate", "data", "--compromised", "--wait=0s")...), "no key has been replaced yet")
	elsewhere.Stop()
	rig.Contains(t, run(t, on(r, "rotate", "data", "--compromised")...), "data.3.key", "call.3.key")
	p.wantAll(whole(r.Node))
}
