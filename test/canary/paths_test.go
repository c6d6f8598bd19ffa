package canary_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A driver takes a gateway down each path, with a canary in all that it sends.
type driver struct {
	*rig.Rig
	chat            *rig.Backend
	agent           *rig.Agent
	approver, admin *rig.User
	calls           int
	// secrets are made along the way: tokens' signatures, tickets, cookies and receipts' salts.
	secrets []string
	// proved is an intent whose evidence has been given.
	proved intent.ID
}

func newDriver(r *rig.Rig, chat *rig.Backend) *driver {
	d := &driver{Rig: r, chat: chat}
	person := identitytest.Claims{"azp": identitytest.ApproverClient}
	d.agent = r.Connect(d.token(email+"@example.com", nil, identitytest.Claims{}))
	d.approver = r.User(d.token("approver", []string{"Approve"}, person))
	d.admin = r.User(d.token(email+"@example.org", []string{intent.RoleAdmin, intent.RoleAudit}, person))
	var previews atomic.Int64
	r.Backend.Handle(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasPrefix(path, "/preview/changing/"):
			rig.Reply(200, fmt.Sprintf(`{"state":"%s%d"}`, preview, previews.Add(1)))(w, r)
		case strings.HasPrefix(path, "/preview/blind/"), strings.HasPrefix(path, "/reject/"):
			rig.Reply(422, `{"error":"`+backendError+`"}`)(w, r)
		case strings.HasPrefix(path, "/preview/"):
			rig.Reply(200, `{"state":"`+preview+`","note":"`+shown+`"}`)(w, r)
		case strings.HasPrefix(path, "/break/"):
			rig.Reply(500, backendError)(w, r)
		case strings.HasPrefix(path, "/redirect/"):
			rig.Reply(302, backendError, "Location", "/"+backendError)(w, r)
		case strings.HasPrefix(path, "/garble/"):
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, backendError+"\r\n\r\n")
				_ = conn.Close()
			}
		case strings.HasPrefix(path, "/drop/"):
			rig.Drop(w, r)
		default:
			rig.Reply(200, `{"answer":"`+result+`"}`)(w, r)
		}
	})
	return d
}

func (d *driver) token(subject string, roles []string, claims identitytest.Claims) string {
	// This address is nobody's subject, so no place may show it.
	claims["name"], claims["note"], claims["email"] = name, tokenClaim, tokenClaim+"@example.net"
	for _, claim := range []string{"preferred_username", "upn"} {
		claims[claim] = email + "@example.com"
	}
	token := d.Token(subject, roles, claims)
	d.secrets = append(d.secrets, token[strings.LastIndex(token, ".")+1:][:24])
	return token
}

// args are different each time, so that no call is a repeat.
func (d *driver) args(how string) string {
	d.calls++
	return fmt.Sprintf(`{"how":%q,"text":"%s%d"}`, how, argument, d.calls)
}

func (d *driver) approved(tool, how string) rig.Result {
	asked := d.agent.Ask(tool, d.args(how))
	rig.As[api.Intent](d.approver.Decide(asked, intent.Approve, reason))
	return d.agent.Await(asked.ID)
}

func (d *driver) everyPath() {
	expiring := d.agent.Ask("brief", d.args("ok"))
	d.slack()
	d.ungated()
	d.gated()
	d.invalid()
	d.inbox()
	d.agent.Await(expiring.ID).Want(intent.Expired)
	d.prove(d.approved("write", "ok").ID)
	d.agent.Call("audited", `{"how":"ok","text":"`+allowed+`"}`)
	d.await("/hook", argument)
	d.await("/mattermost", "")
	d.orders()
	d.Audit()
}

func (d *driver) prove(id intent.ID) {
	receipt := rig.As[proof.Receipt](d.admin.Do(http.MethodGet, "/v1/audit/receipts/"+string(id), nil))
	call := rig.As[proof.Receipt](d.admin.Do(http.MethodGet, "/v1/audit/evidence/"+string(id), nil)).Evidence.Call
	if call == nil || call.Salt == "" || receipt.Opening.Salt == "" {
		d.T.Fatalf("the evidence is %+v, and the receipt's opening %+v", call, receipt.Opening)
	}
	rig.Contains(d.T, string(call.Arguments), argument)
	d.proved, d.secrets = id, append(d.secrets, call.Salt, receipt.Opening.Salt, receipt.Opening.Rest)
}

func (d *driver) ungated() {
	d.agent.Call("read", d.args("ok")).WantText(result)
	d.agent.CallWith("read_ok", d.args("ok"), mcp.Meta{"progressToken": metadata}).WantText(result)
	for _, how := range []string{"reject", "break", "redirect", "garble", "drop"} {
		d.wantError(d.agent.Call("read", d.args(how)))
	}
	d.wantError(d.agent.Call("read_error", d.args("ok")))
	d.wantError(d.agent.Call("read_fault", d.args("ok")))
}

func (d *driver) wantError(r rig.Result) {
	if d.T.Helper(); !r.Raw.IsError {
		d.T.Errorf("a call that should fail returned %s", r.Text)
	}
}

func (d *driver) gated() {
	d.approved("write", "ok").Want(intent.Succeeded, result)
	d.approved("write", "reject").Want(intent.Failed)
	d.approved("write", "changing").Want(intent.Refused)
	for _, how := range []string{"break", "redirect", "garble", "drop"} {
		unknown := d.approved("write", how).Want(intent.Unknown)
		rig.As[api.Intent](d.approver.Resolve(unknown.ID, intent.Failed, reason))
	}
	denied := d.agent.Ask("write", d.args("ok"))
	rig.As[api.Intent](d.approver.Decide(denied, intent.Deny, reason))
	d.agent.Await(denied.ID).Want(intent.Denied, reason)
	d.agent.Call(api.ToolWithdraw, rig.ByID(d.agent.Ask("write", d.args("ok")).ID)).Want(intent.Withdrawn)
	d.agent.Call("write", d.args("forbidden")).WantRefusal(intent.CodeRule)
	d.agent.Call("write", d.args("miscount")).WantRefusal(intent.CodePolicyError)
	d.agent.Call("write", d.args("blind")).WantRefusal(intent.CodeNoPreview)
	d.agent.Call("guarded", d.args("ok"))
	for _, how := range []string{"ok", "forbidden", "miscount"} {
		d.agent.CallWith("write", d.args(how), mcp.Meta{api.MetaDryRun: true})
	}
	keyed := mcp.Meta{
		"nodgate/idempotency_key": metadata, "baggage": "note=" + metadata, "tracestate": "note=" + metadata,
		"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
	}
	d.agent.CallWith("write", d.args("ok"), keyed).Want(intent.Pending)
	d.agent.CallWith("write", d.args("ok"), keyed).WantRefusal(intent.CodeKeyReused)

	d.approved("ok", "ok").Want(intent.Succeeded, result)
	for _, tool := range []string{"error", "fault", "crash"} {
		d.wantError(d.approved(tool, "ok"))
	}
}

func (d *driver) invalid() {
	for _, arguments := range []string{
		`{"how":"ok","text":"` + strings.Repeat(argument, 5) + `"}`, `{"how":"ok","text":["` + argument + `"]}`,
		`{"how":"ok","text":"a","` + argumentName + `":1}`,
	} {
		d.agent.Call("write", arguments).WantRefusal(intent.CodeInvalid)
	}
	_, _ = d.agent.Try(d.T.Context(), toolName, d.args("ok"), nil)
	d.wantError(d.agent.Call(api.ToolAwait, rig.ByID(argument)))

	headers := func(r *http.Request) {
		for _, header := range []string{"User-Agent", "Traceparent", "Baggage", "Cookie", "X-Request-Id"} {
			r.Header.Set(header, metadata)
		}
	}
	for _, u := range []*rig.User{
		d.User(d.agent.Token), d.approver, d.admin, d.User(badToken), d.User(d.agent.Token + badToken),
		d.User(d.token(badToken, nil, identitytest.Claims{"exp": 1})), d.User(d.token(badToken, nil, identitytest.Claims{"aud": badToken})),
		d.User(d.token(badToken, nil, identitytest.Claims{"iss": badToken})), d.User(d.token(badToken, nil, identitytest.Claims{"tid": badToken})),
	} {
		for _, body := range []string{
			argument, `{"` + argumentName + `":1}`, `{"jsonrpc":"2.0","id":"` + metadata + `","method":"` + metadata + `"}`,
			`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","arguments":{"` + argumentName + `":1,"` + argumentName + `":2}}}`,
			`{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"doc:///` + address + `"}}`,
			`{"tool":"` + toolName + `","subject":"somebody","reason":"` + reason + `"}`,
			`{"verdict":"` + reason + `","digest":"` + reason + `"}`,
		} {
			for _, path := range []string{"/mcp", "/v1/halts", "/v1/grants", "/v1/intents/" + address + "/decisions", "/slack/interactions"} {
				u.Do(http.MethodPost, path, []byte(body), headers)
			}
		}
		for _, path := range []string{"/", "/v1/intents/", "/v1/intents?status=", "/v1/audit/entries?from=", "/v1/audit/receipts/", "/inbox/callback?error=", "/inbox/enter/"} {
			u.Do(http.MethodGet, path+address, nil, headers)
		}
	}
}

func (d *driver) orders() {
	post := func(u *rig.User, path string, body any) { rig.As[struct{}](u.Do(http.MethodPost, path, body)) }
	requester, granted := email+"@example.com", d.args("ok")
	post(d.approver, "/v1/grants", api.GrantRequest{Tool: "write", Subject: requester, Arguments: jsontext.Value(granted), Reason: reason})
	d.agent.Await(d.agent.Call("write", granted).ID).Want(intent.Succeeded)
	post(d.approver, "/v1/allowances", api.AllowRequest{Tool: "write", Subject: requester, When: `args.how == "` + condition + `"`, For: "1h"})
	d.agent.Await(d.agent.Call("write", d.args(condition)).ID).Want(intent.Succeeded)

	waiting := d.agent.Ask("write", d.args("ok"))
	halt := rig.As[api.Halted](d.admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Subject: requester, Reason: reason}))
	d.agent.Call("write", d.args("ok")).WantRefusal(intent.CodeHalted, reason)
	d.approver.Decide(waiting, intent.Approve, reason)
	d.agent.Await(waiting.ID).Want(intent.Refused)
	rig.As[struct{}](d.admin.Do(http.MethodDelete, "/v1/halts/"+halt.ID, nil))
	post(d.admin, "/v1/revocations", control.Revocation{Subject: "approver", Reason: reason})
	d.approver.Do(http.MethodGet, "/v1/intents", nil)
}

var formToken = regexp.MustCompile(`name="token" value="(\w+)"`)

func (d *driver) inbox() {
	jar, err := cookiejar.New(nil)
	rig.Must(d.T, err)
	browser := &http.Client{Jar: jar}
	send := func(method, address string, form url.Values) string {
		request, err := http.NewRequestWithContext(d.T.Context(), method, address, strings.NewReader(form.Encode()))
		rig.Must(d.T, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := browser.Do(request)
		rig.Must(d.T, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		rig.Must(d.T, err)
		return string(page)
	}
	entry, err := url.Parse(rig.As[api.InboxLink](d.approver.Do(http.MethodPost, "/v1/inbox/links", nil)).URL)
	rig.Must(d.T, err)
	send(http.MethodPost, entry.String(), nil)
	for _, secret := range []string{entry.Path, jar.Cookies(entry)[0].Value} {
		d.secrets = append(d.secrets, secret[len(secret)-20:])
	}
	origin := "http://" + entry.Host
	for verdict, want := range map[string]intent.Status{"approve": intent.Succeeded, "deny": intent.Denied} {
		asked := d.agent.Ask("write", d.args("ok"))
		page := origin + "/inbox/intents/" + string(asked.ID)
		token := formToken.FindStringSubmatch(send(http.MethodGet, page, nil))[1]
		for _, digest := range []string{reason, string(asked.Digest)} {
			send(http.MethodPost, page+"/decisions", url.Values{"token": {token}, "verdict": {verdict}, "digest": {digest}, "reason": {reason}})
		}
		d.agent.Await(asked.ID).Want(want)
	}
	for _, path := range []string{"/history?q=", "/audit?principal=", "/intents/", "/link/", "/signin/start?issuer="} {
		send(http.MethodGet, origin+"/inbox"+path+address, nil)
	}
}

// chatServers fail each route's first request with an answer that quotes it, and take the rest.
func chatServers() http.HandlerFunc {
	var failed sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		if _, again := failed.LoadOrStore(r.URL.Path, true); !again {
			body, _ := io.ReadAll(r.Body)
			rig.Reply(http.StatusInternalServerError, fmt.Sprintf(`{"message":%q}`, chatError+string(body)))(w, r)
			return
		}
		rig.Reply(http.StatusOK, `{"ok":true,"channel":"C0123","ts":"1.1","team_id":"T0123","id":"post0000000000000000000000"}`, "Content-Type", "application/json")(w, r)
	}
}

// await returns the body of a request to a chat server that has the phrase.
func (d *driver) await(prefix, phrase string) string {
	for giveUp := time.Now().Add(rig.Patience); time.Now().Before(giveUp); time.Sleep(10 * time.Millisecond) {
		for _, r := range d.chat.Requests() {
			if strings.HasPrefix(r.URI, prefix) && strings.Contains(r.Body, phrase) {
				return r.Body
			}
		}
	}
	d.T.Fatalf("%s got nothing with %q", prefix, phrase)
	return ""
}

var buttonValue = regexp.MustCompile(`"value":("[^"]+")`)

func (d *driver) slack() {
	asked := d.agent.Ask("write", d.args("ok"))
	card, err := url.QueryUnescape(d.await("/slack/chat.postMessage", string(asked.ID)))
	rig.Must(d.T, err)
	ticket := strings.Trim(buttonValue.FindStringSubmatch(card)[1], `"`)
	for _, user := range []string{"U0STRANGER", "U0123"} {
		body := "payload=" + url.QueryEscape(fmt.Sprintf(`{"type":"view_submission","team":{"id":"T0123"},"user":{"id":%q,"name":%q},
			"view":{"callback_id":"deny","private_metadata":"C0123 %s","state":{"values":{"reason":{"reason":{"value":%q}}}}}}`, user, name, ticket, reason))
		stamp, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, []byte(credential))
		mac.Write([]byte("v0:" + stamp + ":" + body))
		d.User("").Do(http.MethodPost, "/slack/interactions", []byte(body), func(r *http.Request) {
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			r.Header.Set("X-Slack-Request-Timestamp", stamp)
			r.Header.Set("X-Slack-Signature", fmt.Sprintf("v0=%x", mac.Sum(nil)))
		})
	}
	d.agent.Await(asked.ID).Want(intent.Denied, reason)
}
