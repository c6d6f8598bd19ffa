//go:build unix

package keys_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// lose stops the gateway and deletes files. Both serve and doctor then have to name the way out.
func lose(r *rig.Rig, name string, files ...string) {
	r.T.Helper()
	r.Stop()
	rig.Contains(r.T, refused(r.T, on(r, "recover", name, "--yes")...), "is not lost")
	remove(r.T, dirOf(r).Path, files...)
	wantNoStart(r, "nodgate keys recover "+name)
	rig.Contains(r.T, refused(r.T, "doctor", "-c", r.ConfigFile()), "nodgate keys recover "+name)
}

func TestRecoveryOfAKeyThatCostsNoHistory(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, files, says string
		replaced          []string
	}{
		{"decision", "decision.pub", "Nothing was lost", nil},
		{"decision", "decision.key", "Inbox sessions", []string{"decision lost"}},
		{"decision", "decision.key decision.pub", "taken at its word", []string{"decision lost"}},
		{"call", "call.key", "Nothing was lost", nil},
		{"audit", "audit.1.key", "No entry is lost", []string{"audit lost"}},
	} {
		t.Run(c.files, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, bank)
			p := live(r, whole(r.Node))
			lose(r, c.name, strings.Fields(c.files)...)
			if c.replaced != nil {
				rig.Contains(t, refused(t, on(r, "recover", c.name)...), c.says, "nothing was changed")
			}
			said, code := try(t, "yes\n", on(r, "recover", c.name)...)
			rig.Contains(t, said, c.says)
			rig.Equal(t, code, 0)
			run(t, "doctor", "-c", r.ConfigFile())
			r.Node = r.Start()
			rig.Equal(t, replacements(r, r.Node), c.replaced)
			p.wantAll(whole(r.Node))
			p.finish(whole(r.Node))
		})
	}
}

func TestARunningGatewayHasNotLostItsKeys(t *testing.T) {
	t.Parallel()
	r := rig.New(t, bank)
	p := live(r, whole(r.Node))
	remove(t, dirOf(r).Path, "data.key", "call.key", "decision.key")
	rig.Contains(t, refused(t, on(r, "recover", "data", "--yes")...), "nodgate keys rotate")
	run(t, on(r, "rotate", "all")...)
	r.Restart()
	p.wantAll(whole(r.Node))
}

func TestRecoveryOfTheDataKey(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	p, dir := live(r, whole(r.Node)), dirOf(r)
	forger := forge.Beside(r)
	running := whole(r.Node).agent().Ask("pay", `{"amount":7}`)
	rig.Must(t, os.Chmod(filepath.Join(dir.Path, "data.key"), 0o644))
	rig.Contains(t, refused(t, on(r, "recover", "data", "--yes")...), "may not be lost", "chmod 600")
	rig.Must(t, os.Chmod(filepath.Join(dir.Path, "data.key"), 0o600))

	r.Stop()
	forger.Approve(running.ID, intent.Decision{Verdict: intent.Approve, By: forger.Read(p.half.ID).Decisions[0].By, At: forger.Read(running.ID).AskedAt})
	forger.Claim(running.ID)
	lose(r, "data", "data.key")
	rig.Contains(t, refused(t, on(r, "recover", "call", "data", "--yes")...), "the call key is not lost")
	rig.Contains(t, refused(t, on(r, "recover", "data")...), "can never be read again", "nothing was changed")
	rig.Contains(t, run(t, on(r, "recover", "data", "--yes")...), "Ended 3 open intents")
	rig.Contains(t, refused(t, on(r, "recover", "data", "--yes")...), "is not lost")

	r.Node = r.Start()
	f := whole(r.Node)
	rig.Equal(t, replacements(r, r.Node), []string{"data lost"})
	p.wantLimits(f)
	rig.Equal(t, f.first().Intent(p.half.ID).Status, intent.Refused)
	rig.Equal(t, f.agent().Call("pay", `{"amount":7}`).Want(intent.Unknown).ID, running.ID)
	f.agent().Await(p.waiting.ID).Want(intent.Refused, "Send the call again")
	again := f.agent().Ask("pay", `{"amount":1}`)
	f.first().Approve(again)
	f.agent().Await(again.ID).Want(intent.Succeeded)
	r.Backend.WantEffects(4)
	run(t, "audit", "verify", "--key", f.auditor(t, "key"), save(t, f.auditor(t, "receipt", string(p.done.ID))))
}

func TestRecoveryOfTheCallKeyAndTheDataKey(t *testing.T) {
	t.Parallel()
	for _, interrupted := range []bool{false, true} {
		t.Run(map[bool]string{false: "at once", true: "interrupted"}[interrupted], func(t *testing.T) {
			t.Parallel()
			hook := rig.NewBackend(t)
			r := rig.Prepare(t, bank+"webhooks:\n"+
				"  events: {tenant: "+rig.Tenant+", url: \""+hook.URL+"\", secret: whsec_"+strings.Repeat("a", 44)+"}\n"+
				"  cards: {tenant: "+rig.Tenant+", url: \""+hook.URL+"\", format: teams}\n")
			r.StartNATS()
			r.Node = r.Start()
			live(r, whole(r.Node))
			keysLog := forge.Beside(r).State.Store.Log(store.Keys)
			lose(r, "data", "data.key", "call.key")
			for _, name := range []string{"call", "data"} {
				rig.Contains(t, refused(t, on(r, "recover", name, "--yes")...), "nodgate keys recover call data")
			}
			rig.Contains(t, refused(t, on(r, "recover", "call", "data")...), "budgets start at zero", "halted", "nothing was changed")
			if interrupted {
				rig.Must(t, keys.BeginChainAgain(t.Context(), dirOf(r), keysLog, 0))
				r.Node = r.Start()
				whole(r.Node).agent().CallWith("auto", `{"to":"history"}`, keyed).WantRefusal(intent.CodeUnavailable)
				r.Stop()
			}
			run(t, on(r, "recover", "call", "data", "--yes")...)

			r.Node = r.Start()
			f := whole(r.Node)
			rig.Equal(t, replacements(r, r.Node), []string{"call lost", "data lost"})
			f.agent().CallWith("auto", `{"to":"history"}`, keyed).WantRefusal(intent.CodeHalted)
			rig.As[struct{}](f.admin().Do(http.MethodDelete, "/v1/halts/"+control.LostKeysHalt, nil))
			f.agent().Call("stopped", `{}`).WantRefusal(intent.CodeHalted)

			// The call had run without anybody's approval. Now a person has to say, and is told why.
			again := f.agent().CallWith("auto", `{"to":"history"}`, map[string]any{api.MetaIdempotencyKey: "once", api.MetaWait: "0s"}).Want(intent.Pending)
			r.Backend.WantEffects(3)
			const warning = "cannot tell whether this one has run before"
			rig.Contains(t, string(f.first().Do(http.MethodGet, "/v1/intents/"+string(again.ID), nil).Body), `"repeat":{"status":"unknown"}`)
			for _, shown := range []string{
				run(t, "show", string(again.ID), "--url", r.URL, "--token", f.first().Token),
				openInbox(t, f.first())("/inbox/intents/" + string(again.ID)),
			} {
				rig.Contains(t, shown, warning)
				rig.Lacks(t, shown, "identical call")
			}
			rig.Eventually(t, "the webhooks", func() bool {
				var bodies strings.Builder
				for _, request := range hook.Requests() {
					bodies.WriteString(request.Body)
				}
				return strings.Contains(bodies.String(), "This may be a repeat") && strings.Contains(bodies.String(), `"repeat":{"status":"unknown"}`)
			})
			f.first().Approve(again.Handle)
			f.agent().Await(again.ID).Want(intent.Succeeded)

			// A denied try does not clear the way for the next one on the same business key.
			for _, arguments := range []string{`{"to":"A-1"}`, `{"to":"A-1","amount":5}`} {
				retry := f.agent().CallWith("invoice", arguments, map[string]any{api.MetaWait: "0s"}).Want(intent.Pending)
				rig.As[api.Intent](f.first().Decide(retry.Handle, intent.Deny, "It was paid."))
			}
		})
	}
}

func TestRecoveryRefusesWhileAnotherProcessHasTheKey(t *testing.T) {
	t.Parallel()
	r, apart := rig.Prepare(t, bank), rig.Prepare(t, bank)
	r.StartNATS()
	r.Start()
	apart.NATSURL = r.NATSURL
	copyKeys(t, dirOf(r).Path, dirOf(apart).Path)
	for _, lost := range [][2]string{{"audit", "audit.1.key"}, {"data", "data.key"}, {"decision", "decision.key"}} {
		remove(t, dirOf(apart).Path, lost[1])
		rig.Contains(t, refused(t, on(apart, "recover", lost[0], "--yes")...), "is not lost; copy its file from")
	}
}
