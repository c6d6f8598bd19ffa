package upgrade_test

import (
	"net/http"
	"path/filepath"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A filled site has a store that the release wrote, and knows what is in it.
type filled struct {
	*site
	// These wait for people.
	pending, halfApproved, stepUp, upstreamPending api.Handle
	// These have ended.
	paid, keyed, unread, denied, resolved, voided api.Handle
	unknown, upstreamError                        api.Handle
	// These were at the backend when the release was killed.
	running, runningIdempotent api.Handle
	// shown is each of them but the running ones, as the release showed it to an administrator.
	shown []api.Intent

	passkey      passkey
	revokedToken string
	// These are files.
	auditKey, export, receipt, backup string
}

func withKey(key string) mcp.Meta { return mcp.Meta{api.MetaIdempotencyKey: key} }

func post[Body any](u *rig.User, path string, body Body) {
	rig.As[struct{}](u.Do(http.MethodPost, path, body))
}

// fill runs the release on an empty site, has it store one of everything, and kills it.
func fill(s *site) *filled {
	s.offer("Edits.")
	s.serve(released(s.T))
	f, agent := &filled{site: s}, s.agent()
	f.fillEnded(agent)
	f.fillWaiting(agent)
	f.fillOrders(agent)
	for _, h := range []api.Handle{
		f.pending, f.halfApproved, f.stepUp, f.upstreamPending, f.paid, f.keyed, f.unread, f.denied, f.resolved, f.voided, f.unknown, f.upstreamError,
	} {
		f.shown = append(f.shown, s.admin().Intent(h.ID))
	}
	f.auditKey, f.receipt, f.export = s.saveAudit("key"), s.saveAudit("receipt", string(f.paid.ID)), s.saveAudit("export")
	f.backup = filepath.Join(s.T.TempDir(), "released.backup")
	s.run("backup", "-c", s.ConfigFile(), f.backup)

	before := len(s.Backend.Effects())
	f.running, f.runningIdempotent = agent.Ask("wire", payment("held", 1)), agent.Ask("cancel_order", order("held"))
	s.approver().Approve(f.running)
	s.approver().Approve(f.runningIdempotent)
	s.Backend.AwaitEffects(before + 2)
	s.process.Kill()
	close(s.release)
	return f
}

// fillEnded leaves 900 of the budget's 1,000 spent.
func (f *filled) fillEnded(agent *rig.Agent) {
	agent.Call("get_order", order("read")).WantText(canaryPreview)
	f.paid = f.approve(agent, agent.CallWith("pay", payment("INV-7", 600), withKey("pay-key")).Handle).Want(intent.Succeeded).Handle
	f.unknown = f.approve(agent, agent.Ask("pay", payment("unclear", 300))).Want(intent.Unknown).Handle
	f.resolved = f.approve(agent, agent.Ask("pay", payment("unclear-resolved", 100))).Want(intent.Unknown).Handle
	rig.As[api.Intent](f.approver().Resolve(f.resolved.ID, intent.Failed, canaryResolution))
	f.keyed = f.approve(agent, agent.CallWith("cancel_order", order("keyed"), withKey("cancel-key")).Handle).Want(intent.Succeeded).Handle
	f.upstreamError = f.approve(agent, agent.Ask("write", upstreamAnswer(true))).Want(intent.Unknown).Handle

	f.denied = agent.Ask("cancel_order", order("denied"))
	rig.As[api.Intent](f.approver().Decide(f.denied, intent.Deny, canaryDenial))
	f.unread = agent.Ask("cancel_order", order("unread"))
	f.approver().Approve(f.unread)
	rig.Eventually(f.T, "the call has run", func() bool { return f.admin().Intent(f.unread.ID).Status == intent.Succeeded })
}

func (f *filled) fillWaiting(agent *rig.Agent) {
	f.pending = agent.Ask("cancel_order", order("pending"))
	f.stepUp = agent.Ask("wire", payment("huge", 1000000))
	f.upstreamPending = agent.Ask("write", upstreamAnswer(false))
	f.halfApproved = agent.Ask("wire", payment("large", 1000))
	rig.As[api.Intent](f.Person("first", "Approve").Decide(f.halfApproved, intent.Approve, canaryApproval))
}

func (f *filled) fillOrders(agent *rig.Agent) {
	f.passkey = f.enrol()
	post(f.approver(), "/v1/grants", api.GrantRequest{Tool: "cancel_order", Subject: "requester", Arguments: jsontext.Value(order("granted")), Reason: canaryGrant})
	post(f.approver(), "/v1/allowances", api.AllowRequest{Tool: "cancel_order", Subject: "requester", When: `args.order_id == "` + canaryAllowance + `"`, For: "1h"})
	post(f.admin(), "/v1/halts", api.HaltRequest{Tool: "delete_order", Reason: canaryHalt})
	post(f.admin(), "/v1/halts", api.HaltRequest{Subject: "suspect", Reason: canaryHalt})

	leaver := f.Agent("leaver", "Ask")
	f.revokedToken, f.voided = leaver.Token, leaver.Ask("cancel_order", order("voided"))
	post(f.admin(), "/v1/revocations", map[string]string{"subject": "leaver", "reason": canaryRevocation})
	rig.Eventually(f.T, "the revoked call is refused", func() bool { return f.admin().Intent(f.voided.ID).Status == intent.Refused })

	// A store that had lost its pins would trust this definition as the first that it saw.
	f.offer("Edits, and does more.")
	agent.Call("announce", `{}`)
	rig.Eventually(f.T, "the changed tool is withheld", func() bool {
		return len(rig.As[api.Inventory](f.admin().Do(http.MethodGet, "/v1/tools", nil)).Changes) == 1
	})
}
