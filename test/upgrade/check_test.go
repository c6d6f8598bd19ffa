package upgrade_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// check shows that all that fill stored, but for the running calls, still does its job on the gateway that now serves the site. It uses the store up.
func (f *filled) check() {
	for _, was := range f.shown {
		now := f.admin().Intent(was.ID)
		now.URL = was.URL // The port is another.
		rig.Equal(f.T, now, was)
	}
	agent := f.agent()
	f.checkOrders(agent)
	f.checkIdenticalCalls(agent)
	f.checkWaiting(agent)
	f.checkSpending(agent)
	f.checkAudit()
	for _, h := range []api.Handle{f.pending, f.halfApproved, f.stepUp, f.paid, f.keyed, f.unread, f.resolved, f.unknown, f.running} {
		rig.Equal(f.T, len(f.sent(h)), 1)
	}
	rig.Equal(f.T, len(f.sent(f.denied))+len(f.sent(f.voided)), 0)
}

func (f *filled) checkStopped(agent *rig.Agent) {
	agent.Call("delete_order", order("halted")).WantRefusal(intent.CodeHalted, canaryHalt)
	f.Agent("suspect", "Ask").Call("get_order", order("halted")).WantRefusal(intent.CodeHalted, canaryHalt)
	rig.Equal(f.T, f.User(f.revokedToken).Do(http.MethodGet, "/v1/intents", nil).Status, http.StatusUnauthorized)
	agent.Call("edit", `{}`).WantRefusal(intent.CodeToolChanged, "withheld")
}

func (f *filled) checkOrders(agent *rig.Agent) {
	f.checkStopped(agent)
	for _, id := range []string{"granted", canaryAllowance} {
		agent.Await(agent.Call("cancel_order", order(id)).ID).Want(intent.Succeeded)
	}
	// The log of orders goes on from where the release left it.
	f.run("resume", "--tool", "delete_order", "--url", f.URL, "--token", f.admin().Token)
	agent.Ask("delete_order", order("resumed"))
}

func (f *filled) checkIdenticalCalls(agent *rig.Agent) {
	rig.Equal(f.T, agent.Ask("cancel_order", order("pending")).ID, f.pending.ID)
	rig.Equal(f.T, agent.Ask("write", upstreamAnswer(false)).ID, f.upstreamPending.ID)
	rig.Equal(f.T, agent.Call("pay", payment("unclear", 300)).Want(intent.Unknown).ID, f.unknown.ID)
	rig.Equal(f.T, agent.Call("write", upstreamAnswer(true)).Want(intent.Unknown, canaryUpstreamResult).ID, f.upstreamError.ID)
	rig.Equal(f.T, agent.Call("cancel_order", order("unread")).Want(intent.Succeeded, canaryResult).ID, f.unread.ID)
	agent.Await(f.denied.ID).Want(intent.Denied, canaryDenial)

	rig.Equal(f.T, agent.CallWith("cancel_order", order("keyed"), withKey("cancel-key")).Want(intent.Succeeded, canaryResult).ID, f.keyed.ID)
	rig.Equal(f.T, agent.CallWith("pay", payment("INV-7", 600), withKey("pay-key")).Want(intent.Succeeded, canaryResult).ID, f.paid.ID)
	agent.CallWith("cancel_order", order("other"), withKey("cancel-key")).WantRefusal(intent.CodeKeyReused)
	agent.CallWith("pay", payment("INV-8", 1), withKey("pay-key")).WantRefusal(intent.CodeKeyReused)
}

func (f *filled) checkWaiting(agent *rig.Agent) {
	f.approve(agent, f.pending).Want(intent.Succeeded, canaryResult)
	rig.Contains(f.T, f.sent(f.pending)[0].Body, canaryArguments)

	f.Person("first", "Approve").Decide(f.halfApproved, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeAlreadyDecided)
	f.approve(agent, f.halfApproved).Want(intent.Succeeded)

	rig.Contains(f.T, string(f.approver().Decide(f.stepUp, intent.Approve, "").Body), string(intent.CodeStepUpRequired))
	f.passkey.approve(f.signIn(f.approver()), f.stepUp)
	agent.Await(f.stepUp.ID).Want(intent.Succeeded)

	f.approve(agent, f.upstreamPending).Want(intent.Succeeded, canaryUpstreamResult)
	rig.Equal(f.T, f.upstreamCalls("write"), 2)

	// The release made a tool's error unknown. The same configuration now makes it errored.
	inbox := f.signIn(f.approver())
	settle := func(h api.Handle) {
		path := "/inbox/intents/" + string(h.ID)
		rig.Contains(f.T, inbox.get(path), "Nothing happened")
		inbox.post(path+"/resolutions", url.Values{"outcome": {"failed"}, "reason": {"The file is as it was."}})
		agent.Await(h.ID).Want(intent.Failed)
	}
	settle(f.upstreamError)
	settle(f.approve(agent, agent.Ask("write", upstreamAnswer(true))).Want(intent.Errored).Handle)
}

func (f *filled) checkSpent(agent *rig.Agent) {
	agent.Call("pay", payment("inv-7", 1)).WantRefusal(intent.CodeDuplicate)
	agent.Call("pay", payment("unclear", 1)).WantRefusal(intent.CodeDuplicate)
	agent.Call("pay", payment("INV-9", 101)).WantRefusal(intent.CodeOverBudget)
}

func (f *filled) checkSpending(agent *rig.Agent) {
	f.checkSpent(agent)
	// What ended without effect holds neither its key nor its amount, under either version.
	agent.Ask("pay", payment("unclear-resolved", 99))
	rig.As[api.Intent](f.approver().Resolve(f.unknown.ID, intent.Failed, "It is not on the statement."))
	f.approve(agent, agent.Ask("pay", payment("INV-9", 400))).Want(intent.Succeeded)
	agent.Call("pay", payment("INV-10", 1)).WantRefusal(intent.CodeOverBudget)
}

func (f *filled) checkAudit() {
	verify := func(args ...string) { f.run(append([]string{"audit", "verify", "--key", f.auditKey}, args...)...) }
	verify(f.export)
	verify("--since", f.export, f.saveAudit("export"))
	verify(f.receipt, "--arguments", payment("INV-7", 600))
	verify(f.saveAudit("receipt", string(f.paid.ID)), "--arguments", payment("INV-7", 600))
	// This one has events of both versions.
	verify(f.saveAudit("receipt", string(f.halfApproved.ID)), "--arguments", payment("large", 1000))
	report, err := os.ReadFile(f.saveAudit("report", "INV-7", "--verdict", "approve", "--json"))
	rig.Must(f.T, err)
	rig.Contains(f.T, string(report), string(f.paid.ID), `"summary":`, `"subject":"approver"`)
}

// checkRunning comes last, because a takeover waits for the dead claim to lapse.
func (f *filled) checkRunning() {
	agent := f.agent()
	agent.Await(f.running.ID).Want(intent.Unknown)
	rig.Equal(f.T, len(f.sent(f.running)), 1)
	agent.Await(f.runningIdempotent.ID).Want(intent.Succeeded)
	sent := f.sent(f.runningIdempotent)
	rig.Equal(f.T, len(sent), 2)
	rig.Equal(f.T, []string{sent[1].Body, sent[1].Header.Get("Idempotency-Key")}, []string{sent[0].Body, sent[0].Header.Get("Idempotency-Key")})
}

// successor returns a site with an empty store, and the keys that this one has now.
func (s *site) successor(t testing.TB, external bool) *site {
	next := newSite(t, external)
	next.YAML, next.Provider, next.Backend, next.binary = s.YAML, s.Provider, s.Backend, today(t)
	files, err := filepath.Glob(s.keyFile("*"))
	rig.Must(t, err)
	rig.Must(t, os.MkdirAll(next.keyFile(""), 0o700))
	for _, file := range files {
		rig.Must(t, os.Link(file, next.keyFile(filepath.Base(file))))
	}
	return next
}

// checkBackup restores the release's backup on a new site that has the old one's keys.
func (f filled) checkBackup(t *testing.T, external bool) {
	f.site = f.successor(t, external)
	rig.Contains(t, f.run("restore", "-c", f.ConfigFile(), f.backup), "format 1: it is not encrypted")
	rig.Equal(t, f.readableCanaries(), nil)
	f.serve(f.binary)
	f.run("resume", "restore", "--url", f.URL, "--token", f.admin().Token)

	for _, was := range f.shown {
		now := f.admin().Intent(was.ID)
		rig.Equal(t, now.Target, was.Target)
		if was.Status.Open() {
			rig.Equal(t, now.Status, intent.Unknown)
		} else {
			rig.Equal(t, now.Outcome, was.Outcome)
		}
	}
	agent := f.agent()
	f.checkStopped(agent)
	f.checkSpent(agent)
	f.run("audit", "verify", "--key", f.auditKey, f.saveAudit("receipt", string(f.paid.ID)), "--arguments", payment("INV-7", 600))
	fresh := agent.Ask("wire", payment("after the restore", 1000000))
	f.passkey.approve(f.signIn(f.approver()), fresh)
	agent.Await(fresh.ID).Want(intent.Succeeded)
}
