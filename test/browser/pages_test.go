package browser_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/webauthn"
	"github.com/chromedp/chromedp"
	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func shop(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/file":
		rig.Reply(200, `{"content":`+strconv.Quote(settings("30s"))+`}`)(w, r)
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
	b.until(`document.querySelector(".me")`)
}

// enrol adds a passkey on the account page, with a code for the subject from the local issuer.
func (s *site) enrol(b tab, r *rig.Rig, subject string) {
	var code, notes strings.Builder
	rig.Equal(b.t, cli.Main(b.t.Context(), []string{"inbox", "code", subject, "--tenant", r.Tenant, "--key", s.issuerKey}, nil, &code, &notes), 0)
	b.fill("#code", code.String())
	b.fill("#name", "Work phone")
	b.click("#enrol")
}

func order(id string) string { return `{"order_id":"` + id + `"}` }

func payment(cents int) string {
	return fmt.Sprintf(`{"amount_cents":%d,"payee":"supplier-17","memo":"Invoice 2026-1187"}`, cents)
}

func refund(order string, cents int) string {
	return fmt.Sprintf(`{"order_id":%q,"amount_cents":%d,"nodgate_reason":"The customer wrote that the parcel arrived broken."}`, order, cents)
}

// settings is a long file with one line that varies.
func settings(timeout string) string {
	var file strings.Builder
	for n := range 300 {
		if fmt.Fprintf(&file, "\toption_%d = on\n", n); n == 20 {
			file.WriteString("\ttimeout = " + timeout + "\n")
		}
	}
	return file.String()
}

// askPlan takes a tool and its arguments for each step.
func askPlan(t *testing.T, agent *rig.Agent, pairs ...string) (handle api.PlanHandle) {
	var steps []string
	for pair := range slices.Chunk(pairs, 2) {
		steps = append(steps, fmt.Sprintf(`{"tool":%q,"arguments":%s}`, pair[0], pair[1]))
	}
	result := agent.Call(api.ToolPlan, `{"title":"Close the January accounts","steps":[`+strings.Join(steps, ",")+`]}`).WantText("Not run yet")
	data, err := json.Marshal(result.Raw.Meta[api.MetaPlan])
	rig.Must(t, errors.Join(err, json.Unmarshal(data, &handle)))
	return handle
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
		b.see("Cancel order A-1042", "12900", "C-2041", "Needs 1 person with the role Approve", " left", "Requested by Requester")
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
		b.open(r.URL + "/inbox")
		b.do(chromedp.KeyEvent("jxjxjx"))
		b.see("3 selected")
		places := `[...document.querySelectorAll("[id^=row-]")].map(e => e.id + " " + e.getBoundingClientRect().top).join()`
		before := eval[string](b, `document.hasFocus = () => false;
			window.Notification = class { static permission = "granted"; constructor(_, {body}) { window.told = body } };`+places)
		late := agent.Ask("send_note", `{"to":"team@example.com","text":"The order has been cancelled."}`)
		b.see("4 calls need your decision", "3 selected", "Show 1 new row")
		rig.Equal(t, eval[string](b, places), before)
		rig.Contains(t, eval[string](b, "document.title + told"), "(4) Waiting", "4 calls need")
		b.inspect("waiting")

		b.click("#open-" + string(first.ID))
		b.see("Exact JSON")
		b.leave("history.back()")
		b.see("4 calls need your decision", "3 selected")
		rig.Equal(t, eval[string](b, `[...document.querySelectorAll("[name=pick]:checked")].map(e => e.value).join(" ")`), fmt.Sprint(second.ID, " ", first.ID, " ", large.ID))
		b.open(r.URL + "/inbox?tool=send_note")
		b.see("3 selected, 3 not shown")
		b.do(chromedp.KeyEvent("r"))
		b.see("Review 3 calls", "Approve 2")
		agent.Call(api.ToolWithdraw, rig.ByID(second.ID)).Want(intent.Withdrawn)
		b.see("Its caller withdrew it", "Approve 1", "Deny 2")
		b.inspect("review")
		b.click("#approve")
		b.see("Your decisions", "Approved by approver. It succeeded.")
		b.leave("location.reload()")
		b.see("Approved by approver. It succeeded.")
		b.inspect("decided")
		b.leave("history.back()")
		b.see("Review 3 calls", "Deny 1")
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
		b.writeReason("Suspected fraud")
		b.leave("location.reload()")
		b.fill("#tool", "send_payment")
		b.writeReason("\r")
		b.see("Halt these calls?")
		b.inspect("halt")
		agent.Ask("send_payment", payment(2))
		b.click("#confirm")
		b.see("The halt is in force")
		rig.Equal(t, eval[string](b, `document.querySelector("#reason").value`), "")
		b.inspect("admin")
		agent.Call("send_payment", payment(1)).WantRefusal(intent.CodeHalted)
		b.click("[id^=resume]")
		b.see("Nothing is halted")
		b.leave("history.back()")
		b.until(`document.body.innerText.includes("Nothing is halted") && !document.body.innerText.includes("in force")`)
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
		s.enrol(b, r, "requester")
		b.see("for somebody else")
		s.enrol(b, r, "approver")
		b.see("Your passkey is ready", "Work phone", "a code from the local issuer")
		b.inspect("account")
		b.click("[id^=remove-]")
		b.see("It is your only one")
		b.inspect("remove")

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
		b.writeReason("Checked the invoice")
		query := s.as(t, approver(r, nil), func() { b.click("#again") })
		rig.Equal(t, query.Get("max_age")+" "+query.Get("acr_values"), "0 strong")
		b.click("#approve")
		b.see("Ended as succeeded", "Checked the invoice")
		rig.Equal(t, fmt.Sprint(stepUps(r, asked.ID)), "[inbox sign_in]")

		b.open(r.URL + "/inbox/account")
		s.as(t, approver(r, nil), func() { b.click("#again") })
		b.see("can add a passkey now")
		b.click("#enrol")
		b.see("Your passkey is ready")
		b.click("[id^=remove-]")
		b.click("#confirm")
		b.see("The passkey was removed", "You have none. A passkey")
	})

	scene("a page does not cancel the sign-in or the vote that is leaving it", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		asked := agent.Ask("send_payment", payment(2000))
		b.open(asked.URL)
		s.as(t, approver(r, nil), func() { b.click(".button.primary") })
		// A sign-in ends the page's session before the next page arrives. Here a live update learns of that just after the press.
		press := func(selector string) {
			b.until(fmt.Sprintf("document.querySelector(%q)", selector))
			eval[bool](b, fmt.Sprintf(`window.fetch = async () => ({redirected: true});
				document.dispatchEvent(new Event("visibilitychange")), document.querySelector(%q).click(), true`, selector))
		}
		s.as(t, approver(r, nil), func() { press("#again") })
		press("#approve")
		b.see("Ended as succeeded")
	})

	scene("a passkey too many is refused before the device makes it", func(t *testing.T, r *rig.Rig, b tab, _ *rig.Agent) {
		b.authenticator()
		b.enter(r.Person("approver"))
		b.open(r.URL + "/inbox/account")
		admin := newVisitor(t, r.URL).enter(r.Person("admin", intent.RoleAdmin))
		for n := range 11 {
			code := regexp.MustCompile(`id="issued">(.*?)<`).FindStringSubmatch(admin.post("/inbox/codes", "for", "approver").body)[1]
			made := eval[bool](b, `(async () => {
				const body = new URLSearchParams({token: document.querySelector("[name=token]").value, code: "`+code+`"});
				const {ticket, options} = await (await fetch("/inbox/passkeys/challenge", {method: "POST", body})).json();
				if (!options) return false;
				const credential = await navigator.credentials.create({publicKey: PublicKeyCredential.parseCreationOptionsFromJSON({...options, excludeCredentials: []})});
				body.set("ticket", ticket), body.set("credential", JSON.stringify(credential));
				await fetch("/inbox/passkeys", {method: "POST", body});
				return true;
			})()`)
			rig.Equal(t, made, n < 10)
		}
		b.open(r.URL + "/inbox/account")
		b.see("which is the limit")
	})

	scene("a long call can be read, and its end is seen from anywhere on the page", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		asked := agent.Ask("write_file", fmt.Sprintf(`{"content":%q,"backup":%q,"path":"/etc/shop.conf","mode":420,"title":"Ready\t❤\ufe0f\u00a0now","tags":["❤\ufe0f"]}`, settings("5s"), settings("30s")))
		b.enter(r.Person("approver", "Approve"))
		b.open(asked.URL)
		b.see("1 line added and 1 removed against the preview’s content", "\ttimeout = 5s", "301 lines")
		b.inspect("edit")
		rig.Equal(t, eval[string](b, `[...document.querySelectorAll("#call dt, main mark")].map(e => e.textContent).join()`), "mode,path,tags[0],title,backup,content,content")
		rig.Lacks(t, eval[string](b, "document.body.innerText"), "Hidden characters", "option_200")

		b.writeReason("Half a thought")
		b.click(".values summary")
		eval[bool](b, "scrollTo(0, 0), true")
		rig.As[api.Intent](r.Person("other", "Approve").Decide(asked, intent.Deny, "Not today"))
		b.inSight("#announcer", "Denied by other")
		b.see("option_200")
		b.open(agent.Ask("write_file", fmt.Sprintf(`{"backup":%q}`, settings("1s"))).URL)
		b.click(".values summary")
		rig.Equal(t, eval[string](b, `scrollTo(0, 1e6), document.querySelector("#reason").value`), "")
		eval[bool](b, `window.fetch = () => Promise.reject(new TypeError("offline")), true`)
		b.inSight("#offline", "cannot be reached")
	})

	scene("a reason outlasts the session that it was typed in", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		asked, person := agent.Ask("cancel_order", order("A-7")), r.Person("approver", "Approve")
		b.enter(person)
		b.open(asked.URL)
		b.writeReason("The customer rang")
		eval[int](b, `fetch("/inbox/signout", {method: "POST", body: new URLSearchParams(new FormData(document.querySelector(".decide")))}).then(r => r.status)`)
		b.see("Continue with")
		b.enter(person)
		b.click("#deny")
		b.inSight("#standing", "Denied by approver")
		rig.Equal(t, person.Intent(asked.ID).Decisions[0].Reason, "The customer rang")
	})

	scene("an approver sees a change before it is sent, and then the changed call", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		asked := rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/v1/intents", []byte(`{"tool":"refund","arguments":`+refund("A-1042", 12900)+`}`), func(r *http.Request) {
			r.Header.Set(api.HeaderAgent, "support-bot")
			r.Header.Set(api.HeaderProject, "/srv/helpdesk")
		}))
		b.enter(r.Person("approver", "Approve"))
		b.open(asked.URL)
		b.see("Approve or Lead, but not author", "OnCall may decide too", "Its own claim", "arrived broken", "support-bot in /srv/helpdesk", "Pay part of an order back")
		b.inspect("refund")
		b.click("#amend")
		for _, try := range [][2]string{{"12,50", "cannot be read"}, {"20000", "has to meet the condition"}} {
			b.fill("textarea.code", try[0])
			b.click("#preview")
			b.see(try[1])
		}
		b.inspect("amend")
		b.fill("textarea.code", "4500")
		b.fill("div + div > textarea", "Part only")
		b.click("#preview")
		b.until(`document.querySelector("#changes del")?.textContent == "12900" && document.querySelector("#changes ins").textContent == "4500"`)
		b.inspect("change")
		r.Backend.WantEffects(0)
		b.click("#send")
		b.see("Changed by an approver", "It succeeded")
		b.inspect("successor")
		rig.Equal(t, r.Backend.WantEffects(1)[0].Body, `{"amount_cents":4500,"note":"Part only","order_id":"A-1042"}`)
		b.open(asked.URL)
		b.see("Changed by approver", "The changed call")
		b.inspect("amended")
	})

	scene("a plan is one row, and a step-up holds for exactly the steps that are kept", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		plan := askPlan(t, agent, "cancel_order", order("A-1"), "cancel_order", order("A-2"), "send_payment", payment(900), "send_payment", payment(2000), "send_payment", payment(700))
		agent.Ask("refund", refund("A-1042", 12900))
		b.open(r.URL + "/inbox?group=tool")
		s.as(t, approver(r, nil), func() { b.click(".button.primary") })
		b.see("2 calls need your decision", "A plan of 5 steps")
		b.inspect("grouped")
		b.click("#open-" + string(plan.ID))
		b.see("2 steps", "12900", "3600")
		b.click("#out-5")
		b.see("2900", "4 of 5 steps")
		b.inspect("plan")
		s.as(t, approver(r, nil), func() { b.click("#again") })
		b.see("Approve 4 steps")
		rig.Equal(t, eval[int](b, `(async () => {
			const form = document.querySelector("#plan"), body = new URLSearchParams(new FormData(form));
			body.set("out", 1), body.set("verdict", "approve");
			return (await fetch(form.action, {method: "POST", body})).status;
		})()`), http.StatusForbidden)
		b.click("#approve")
		b.see("4 of 4 steps done", "Left out")
		b.inspect("planned")
		r.Backend.WantEffects(4)
	})

	scene("a passkey approves exactly the steps that it was asked for", func(t *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		b.authenticator()
		plan := askPlan(t, agent, "cancel_order", order("A-1"), "send_payment", payment(2000), "send_payment", payment(3000))
		b.enter(r.Person("approver", "Approve"))
		b.open(plan.URL)
		b.see("takes a passkey, and you have none")
		b.open(r.URL + "/inbox/account")
		s.enrol(b, r, "approver")
		b.see("Your passkey is ready")
		b.open(plan.URL)
		b.click("#out-3")
		b.see("Approve 2 steps with passkey")
		rig.Equal(t, eval[int](b, `(async () => {
			const form = document.querySelector("#plan"), body = new URLSearchParams(new FormData(form));
			const {ticket, options} = await (await fetch(location.pathname + "/challenge", {method: "POST", body})).json();
			const credential = await navigator.credentials.get({publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options)});
			body.delete("out"), body.set("verdict", "approve"), body.set("ticket", ticket), body.set("credential", JSON.stringify(credential));
			return (await fetch(form.action, {method: "POST", body})).status;
		})()`), http.StatusForbidden)
		b.click("#passkey")
		b.see("2 of 2 steps done", "Left out", "with a passkey")
		rig.Contains(t, r.Backend.WantEffects(2)[1].Body, "2000")
	})

	scene("an open call shows a halt when it comes", func(_ *testing.T, r *rig.Rig, b tab, agent *rig.Agent) {
		admin := r.Person("admin", "Approve", intent.RoleAdmin)
		b.enter(admin)
		b.open(agent.Ask("send_payment", payment(1)).URL)
		b.see("Approve")
		admin.Do(http.MethodPost, "/v1/halts", map[string]string{"reason": "Suspected fraud"})
		b.see("It cannot run now", "would end it for good")
		b.until(`!document.querySelector("#approve")`)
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
		b.see("You have none. A passkey", "You have none. Press") // The link leads to the page that was asked for.
	})
}
