package cli_test

import (
	"io"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

func TestACallWaitsIsApprovedAndRunsOnce(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	const exact = "9007199254740993"
	tm.agent.run("call").want(0, "cancel_order", "await_intent", " A call waits for a person")
	tm.agent.run("call", "--json").want(0, `"inputSchema"`)
	tm.approver.run("list").want(0, "no pending intents")

	id := tm.agent.ask("note", `{"n":`+exact+`}`)
	tm.agent.typing("\ufeff{\"n\": "+exact+"}\r\n", "call", "note", "-", "--wait", "0s").want(3, "Not run yet", "approve "+id, "await "+id)
	tm.approver.run("list").want(0, id, "pending", "note", "requester")
	tm.wantEffects(0)

	tm.approver.typing("Yes\r\n", "approve", strings.ToUpper(id), "--reason", "as agreed").want(0, exact, "Approve note "+id+"? [y/N]", "Approved")
	if got := decoded[client.Result](tm.agent.run("await", id, "--json").want(0)); !strings.Contains(string(got.Value), exact) {
		t.Errorf("the result is %s", got.Value)
	}
	tm.agent.run("await", id).want(0, `"n": `+exact)
	tm.approver.run("approve", id, "--yes").want(1, "succeeded")
	tm.approver.typing("y\n", "approve", id).want(1, "not pending")
	tm.agent.run("withdraw", id).want(1, "too late")
	tm.approver.run("show", id).want(0, "succeeded", "as agreed", "Result", "answered")
	tm.approver.run("list", "--status", "Succeeded").want(0, id)
	tm.wantEffects(1)

	tm.approver.run("approve", tm.agent.ask("note", `{"n":`+exact+`}`)).want(1, "REPEAT", id)
}

func TestOnlyAYesToTheCallShownApproves(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	tm.approver.typing("y\n", "approve").want(1, "no pending intent")
	long := strings.Repeat("x", 20_000) + "END"
	id := tm.agent.ask("note", `{"text":"`+long+`"}`)

	tm.approver.typing("", "approve", id).want(1, long, "--yes")
	for _, answer := range []string{"\n", "n\n", "yes, but\n"} {
		tm.approver.typing(answer, "approve", id).want(1, "still pending")
	}
	tm.approver.run("approve", id, "--yes", "--digest", "sha256:00").want(1, "nothing was approved")
	tm.approver.run("approve", "--yes").want(2, "needs the ID")
	tm.approver.run("approve", "", "--yes").want(1, "too short")
	tm.agent.run("approve", id, "--yes").want(1, "Only a person")
	tm.user("requester", "--approver", "--roles", "Orders.Approve").run("approve", id, "--yes").want(1, "somebody else")

	silence, keyboard := io.Pipe()
	defer keyboard.Close()
	asking := start(t, silence, tm.approver.args("approve", id)...)
	if asking.await(`\[y/N\]`); asking.stop() != 130 {
		t.Errorf("an interrupted question ended with %d", asking.stop())
	}

	other := tm.agent.ask("note", `{}`)
	tm.approver.typing("y\n", "approve").want(1, "more than one", id, other)
	if list := decoded[api.IntentList](tm.approver.run("list", "--json").want(0)); len(list.Intents) != 2 {
		t.Fatalf("%d intents are pending, want 2", len(list.Intents))
	}
	tm.approver.run("list", "-n", "1").want(0, "raise --limit")
	tm.agent.run("withdraw", other).want(0, "Withdrawn")
	tm.wantEffects(0)

	digest := decoded[api.Intent](tm.approver.run("show", id, "--json").want(0)).Digest
	approved := decoded[api.Intent](tm.approver.typing("y", "approve", "--digest", string(digest), "--json").want(0, "Arguments"))
	if approved.Status != intent.Approved || approved.ID.Short() != id {
		t.Errorf("got %s, %s", approved.ID, approved.Status)
	}
}

func TestAWaitingCallLearnsOfItsDenial(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	waiting := start(t, nil, tm.agent.args("call", "cancel_order", `{"order_id":"A-17"}`, "--wait", "10m")...)
	id := waiting.await(`for intent (\w+)`)
	tm.approver.run("deny", id, "--reason", "It has shipped.").want(0, "Denied cancel_order")
	if waiting.await(`It has shipped`); waiting.stop() != 1 {
		t.Errorf("the call ended with %d", waiting.stop())
	}
	tm.wantEffects(0)
}

func TestApproveSaysWhenMoreAreNeeded(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	id := tm.agent.ask("pair", `{}`)
	tm.approver.run("approve", id, "-y").want(0, "1 of 2", "somebody else")
	tm.approver.run("list").want(0, "pending 1/2")
	tm.agent.run("await", id, "--wait", "1ms").want(3)
}

func TestAnUnknownOutcomeIsSettledByHand(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	id := tm.agent.ask("crash", `{}`)
	tm.approver.run("approve", id, "-y").want(0)
	tm.agent.run("await", id).want(4, "may or may not")
	tm.approver.run("resolve", id, "failed").want(2, "--reason")
	tm.approver.run("resolve", id, "failed", "--reason", "Not in the ledger.").want(0, "Settled crash")
	tm.agent.run("await", id).want(1, "Not in the ledger.")
}

func TestNothingFromElsewhereDrivesTheTerminal(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	const hostile = "\x1b[2J\u202e\u009b\nStatus     forged"
	caller := tm.user("sub"+hostile, "--name", hostile, "--roles", "Orders.Read")
	const arguments = `{"\u202e":"\u001b[2J\u009b\nStatus     forged"}`
	approved, denied := caller.ask("note", arguments), caller.ask("pair", `{}`)
	for _, args := range [][]string{
		{"approve", approved, "-y", "--reason", hostile},
		{"deny", denied, "--reason", hostile},
		{"await", approved},
		{"await", denied},
		{"call", "get_order", `{"order_id":"1"}`},
		{"call", hostile},
		{"show", approved},
		{"show", denied},
		{"list", "--all"},
		{"audit", "tail"},
	} {
		who := tm.approver
		if args[0] == "await" || args[0] == "call" {
			who = caller
		}
		for _, r := range []result{who.run(args...), who.run(append(args, "--json")...)} {
			if text := r.out + r.err; text == "" || strings.ContainsAny(text, "\x1b\u202e\u009b") || strings.Contains(text, "\nStatus     forged") {
				t.Errorf("%q wrote %q", args, text)
			}
		}
	}
	if got := decoded[api.Intent](tm.approver.run("show", denied, "--json").want(0)); got.Outcome.Message != hostile {
		t.Errorf("escaping changed the reason to %q", got.Outcome.Message)
	}
	tm.wantEffects(1)
}

func TestAuditTailFollows(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	id := tm.agent.ask("note", `{}`)
	following := start(t, nil, tm.approver.args("audit", "tail", "-f")...)
	following.await(`requested +pending +note +` + id)
	tm.agent.run("withdraw", id).want(0)
	if following.await(`withdrawn +note +` + id); following.stop() != 0 {
		t.Errorf("following ended with %d", following.stop())
	}
	last := tm.approver.run("audit", "tail", "-n", "1", "--json").want(0)
	if decoded[entry.Entry](last).Status != intent.Withdrawn || strings.Count(last.out, "\n") != 1 {
		t.Errorf("the last entry is %s", last.out)
	}
	tm.agent.run("audit", "tail").want(1, intent.RoleAudit)
}

func TestAFailureIsOneLine(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	stranger := user{t, tm.agent.url, "junk"}
	tm.agent.run("call", "note", `{"a":1}`, "--idempotency-key", "k", "--wait", "0s").want(3)
	for _, r := range []result{
		stranger.run("list").want(1, "token was refused", "NODGATE_TOKEN"),
		stranger.run("call").want(1, "token was refused", "NODGATE_TOKEN"),
		tm.agent.run("call", "nope").want(1, "unknown tool", "lists them"),
		tm.agent.run("call", "note", "{a:1}").want(1, "not valid JSON", "single quotes"),
		tm.agent.run("call", "note", "[]").want(1, "not a JSON object"),
		tm.agent.run("call", "cancel_order").want(1, "order_id"),
		tm.agent.run("call", "note", `{"a":2}`, "--idempotency-key", "k").want(1, "Use a new key"),
		tm.agent.run("show", "zzzzzzzz").want(1, "list --all"),
		tm.agent.run("list", "--status", "nope").want(1, "must be one of"),
		tm.agent.run("list", "--all", "--status", "failed").want(2, "nodgate list --help"),
	} {
		if r.out != "" || strings.Count(r.err, "\n") != 1 {
			t.Errorf("wrote %q and %q", r.out, r.err)
		}
	}
}
