package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func shop(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodGet:
		rig.Reply(200, `{"status":"paid","total_cents":12900,"customer":"C-2041"}`)(w, r)
	case r.URL.Path == "/notes":
		rig.Reply(500, "the mail server did not answer")(w, r)
	default:
		rig.Reply(200, `{"ok":true}`)(w, r)
	}
}

func (b tab) enter(u *rig.User) {
	b.t.Helper()
	b.open(entry(u))
	b.click("#enter")
	b.see("Waiting for you")
}

func order(id string) string { return `{"order_id":"` + id + `"}` }

func payment(cents int) string {
	return fmt.Sprintf(`{"amount_cents":%d,"payee":"supplier-17","memo":"Invoice 2026-1187"}`, cents)
}

func stepUps(r *rig.Rig, id intent.ID) (how []string) {
	for _, e := range r.Audit() {
		if e.Intent == id && e.Verdict == intent.Approve {
			how = append(how, e.Channel+" "+e.StepUp)
		}
	}
	return how
}

func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser, s := chromium(t), newSite(t)
	scene := func(name string, test func(*testing.T, *rig.Rig, tab, *rig.Agent)) {
		s.Scene(name, func(t *testing.T, r *rig.Rig) {
			r.Backend.Handle(shop)
			test(t, r, newTab(browser, t), r.Connect(r.Token("requester", nil, identitytest.Claims{"name": "Requester", "act": map[string]string{"sub": "agent"}})))
		})
	}

	scene("a link leads through sign-in to the call, and approving runs it", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		asked := agent.Ask("cancel_order", order("A-1042"))
		b.open(asked.URL)
		b.inspect("signin")
		query := s.as(t, approver(r, nil), func() { b.click(".button.primary") })
		rig.Equal(t, query.Get("code_challenge_method"), "S256")
		b.see("Cancel order A-1042", `"A-1042"`, "12900", "C-2041", "Needs 1 person with the role Approve", " left", "Requested by Requester")
		b.inspect("intent")
		b.click("#approve")
		b.see("Ended as succeeded", "Approved by Approver")
		b.inspect("ended")
		agent.Await(asked.ID).Want(intent.Succeeded)

		b.open(agent.Ask("cancel_order", order("A-1042")).URL)
		b.see("This is a repeat", "Approving this one does it again")
		b.fill("#reason", "Once was enough")
		b.click("#deny")
		b.see("Denied by Approver", "Once was enough")

		b.open(r.URL + "/inbox/intents/missing")
		b.see("Nothing here")
		b.inspect("error")
	})

	scene("the list is live, and a selection leaves out what arrives meanwhile", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		b.open(entry(r.Person("approver", "Approve")))
		b.inspect("enter")
		b.click("#enter")
		b.see("You are all caught up")
		b.inspect("empty")
		large := agent.Ask("send_payment", payment(250000))
		first, second := agent.Ask("cancel_order", order("A-1")), agent.Ask("cancel_order", order("A-2"))
		b.see("3 calls need your decision")
		b.do(chromedp.KeyEvent("jxjxjx"))
		b.see("3 selected")
		late := agent.Ask("send_note", `{"to":"team@example.com","text":"The order has been cancelled."}`)
		b.see("4 calls need your decision", "3 selected")
		b.inspect("waiting")
		b.click("#review")
		b.see("Review 3 calls", "Approve 2")
		b.inspect("review")
		agent.Call(api.ToolWithdraw, rig.ByID(second.ID)).Want(intent.Withdrawn)
		b.click("#approve")
		b.see("You approved", "its status is withdrawn", "takes a passkey")
		b.inspect("decided")
		agent.Await(first.ID).Want(intent.Succeeded)
		for _, untouched := range []api.Handle{late, large} {
			rig.Equal(t, len(r.Person("approver", "Approve").Intent(untouched.ID).Decisions), 0)
		}

		b.open(r.URL + "/inbox/history")
		b.inspect("history")
		b.fill("#q", "a-1 REQUESTER cancel_order")
		b.click(".search button")
		b.until(`document.querySelectorAll(".rows li").length == 1`)
		b.see("Cancel order A-1", "Succeeded")
	})

	scene("an agent's text stays text, and an administrator settles and halts", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		asked := agent.Ask("send_note", `{"<b>to":"invoice\u202efdp.exe","text":"<img src=x onerror=alert(1)>\nsecond\u200bline \\u202e","copies":[1,{"n":9007199254740993}],"long":"`+strings.Repeat("w", 200)+`"}`)
		b.enter(r.Person("admin", "Approve", intent.RoleAdmin))
		b.open(asked.URL)
		b.see("Hidden characters", "<img src=x onerror=alert(1)>", "<b>to", "9007199254740993")
		rig.Equal(t, eval[string](b, `[...document.querySelectorAll("main mark, main img, main b")].map(e => e.textContent).join()`), `\u202e,\u200b`)
		b.inspect("hidden")
		b.click("#approve")
		b.see("the mail server did not answer")
		b.inspect("unknown")

		b.open(r.URL + "/inbox/admin")
		b.fill("#tool", "send_payment")
		b.fill("#reason", "Suspected fraud")
		b.click("#halt")
		b.see("The halt is in force")
		b.inspect("admin")
		agent.Call("send_payment", payment(1)).WantRefusal(intent.CodeHalted)
		b.click("[id^=resume]")
		b.see("Nothing is halted")
		b.click("#open-" + string(asked.ID))
		b.see("say what you found")
		b.fill("#reason", "Not in the outbox")
		b.click("#failed")
		b.see("found that it failed")
		agent.Await(asked.ID).Want(intent.Failed)
	})

	scene("a passkey approves the one call that it was asked for, once", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		device := b.authenticator()
		asked, other := agent.Ask("send_payment", payment(250000)), agent.Ask("send_payment", payment(2000))
		b.enter(r.Person("approver", "Approve"))
		b.open(r.URL + "/inbox/account")
		enrol := func(subject string) {
			var code, notes strings.Builder
			rig.Equal(t, cli.Main(t.Context(), []string{"inbox", "code", subject, "--tenant", r.Tenant, "--key", s.issuerKey}, nil, &code, &notes), 0)
			b.fill("#code", code.String())
			b.fill("#name", "Work phone")
			b.click("#enrol")
		}
		enrol("requester")
		b.see("for somebody else")
		enrol("approver")
		b.see("Your passkey is ready", "Work phone", "a code from the local issuer")
		b.inspect("account")

		b.open(asked.URL)
		b.inspect("stepup")
		// attempt has the passkey answer this page's challenge, and sends that answer as an approval of each target.
		attempt := func(targets ...api.Handle) string {
			script := `(async () => {
				const form = new URLSearchParams(new FormData(document.querySelector("form.decide")));
				const {ticket, options} = await (await fetch(location.pathname + "/challenge", {method: "POST", body: form})).json();
				const credential = await navigator.credentials.get({publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options)});
				const send = async (id, digest) => (await fetch("/inbox/intents/" + id + "/decisions", {method: "POST", body: new URLSearchParams(
					{token: form.get("token"), verdict: "approve", digest, ticket, credential: JSON.stringify(credential)})})).status;
				return [`
			for _, target := range targets {
				script += fmt.Sprintf("await send(%q, %q),", target.ID, target.Digest)
			}
			return eval[string](b, script+"].join()})()")
		}
		rig.Equal(t, attempt(other, asked), "403,403")
		call(b, webauthn.SetResponseOverrideBits, webauthn.SetResponseOverrideBitsParams{AuthenticatorID: device, IsBadUV: new(true)})
		rig.Equal(t, attempt(asked), "403")
		call(b, webauthn.SetResponseOverrideBits, webauthn.SetResponseOverrideBitsParams{AuthenticatorID: device, IsBogusSignature: new(true)})
		rig.Equal(t, attempt(asked), "403")
		call(b, webauthn.SetResponseOverrideBits, webauthn.SetResponseOverrideBitsParams{AuthenticatorID: device})
		rig.Equal(t, attempt(asked, asked), "200,403")
		b.see("1 of 2", "with a passkey", "waiting for somebody else")

		b.open(other.URL)
		b.click("#passkey")
		agent.Await(other.ID).Want(intent.Succeeded)
		rig.Equal(t, fmt.Sprint(stepUps(r, other.ID), stepUps(r, asked.ID)), "[inbox passkey] [inbox passkey]")
	})

	scene("a fresh sign-in approves, and enrols a passkey", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		b.authenticator()
		asked := agent.Ask("send_payment", payment(2000))
		b.open(asked.URL)
		s.as(t, approver(r, nil), func() { b.click(".button.primary") })
		b.see("Sign in to approve")
		query := s.as(t, approver(r, nil), func() { b.click("#again") })
		rig.Equal(t, query.Get("max_age")+" "+query.Get("acr_values"), "0 strong")
		b.click("#approve")
		b.see("Ended as succeeded")
		rig.Equal(t, fmt.Sprint(stepUps(r, asked.ID)), "[inbox sign_in]")

		b.open(r.URL + "/inbox/account")
		s.as(t, approver(r, nil), func() { b.click("#again") })
		b.see("can add a passkey now")
		b.click("#enrol")
		b.see("Your passkey is ready")
	})

	scene("an open call shows a halt when it comes", func(_ *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		admin := r.Person("admin", "Approve", intent.RoleAdmin)
		b.enter(admin)
		b.open(agent.Ask("send_payment", payment(1)).URL)
		b.see("Approve")
		admin.Do(http.MethodPost, "/v1/halts", map[string]string{"reason": "Suspected fraud"})
		b.see("It cannot run now")
	})

	scene("an old session signs in again to link a chat account", func(t *testing.T, r *rig.Rig, b tab, _ *rig.Agent) {
		b.open(s.linkURL(t))
		s.as(t, approver(r, user{"iat": time.Now().Add(-time.Hour).Unix()}), func() { b.click(".button.primary") })
		b.see("Sign in again to link it")
		b.inspect("relink")
		s.as(t, approver(r, nil), func() { b.click("#again") })
		b.click("#link")
		b.see("Your chat account is linked")
	})

	scene("an administrator vouches for somebody else, whose passkey a revocation ends", func(t *testing.T, r *rig.Rig, b tab, _ *rig.Agent) {
		b.authenticator()
		admin := r.Person("admin", intent.RoleAdmin)
		b.enter(admin)
		b.open(r.URL + "/inbox/admin")
		b.fill("#for", "admin")
		b.click("#vouch")
		b.see("You cannot vouch for yourself")
		b.fill("#for", "approver")
		b.click("#vouch")
		b.see("Code for approver")
		b.inspect("code")
		code := eval[string](b, `document.querySelector("#issued").textContent`)

		b.enter(r.Person("approver", "Approve"))
		b.open(r.URL + "/inbox/account")
		for _, outcome := range []string{"with a code from admin", "was used already"} {
			b.fill("#code", code)
			b.click("#enrol")
			b.see(outcome)
		}
		b.open(s.linkURL(t))
		b.see("Is this account yours?", "U0123")
		b.inspect("link")
		b.click("#link")
		b.see("Your chat account is linked")

		revoke(admin, "approver")
		b.open(r.URL + "/inbox/account")
		b.see("Continue with Example ID")
		b.enter(later(r, "approver"))
		b.open(r.URL + "/inbox/account")
		b.see("You have none. A passkey", "You have none. Press")
	})
}
