package chat_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// approvable is about the most bytes of arguments that a card shows whole, and so offers to approve.
const approvable = 2500

// BenchmarkSlack reports medians, at the usual size and at ten times that:
//
//	go test ./test/chat -run '^$' -bench Slack -benchtime 21x
//
// "approve" and "deny" lift Slack's rate limits, so as to time nodgate alone. "limited" keeps them: the pending
// intents then queue for their cards, and a round denies the next card to appear.
func BenchmarkSlack(b *testing.B) {
	for _, size := range []struct {
		name           string
		pending, bytes int
	}{{"usual", 100, 6000}, {"tenfold", 1000, 60_000}} {
		run := func(name string, unlimited bool, round func(*trial)) {
			b.Run(size.name+"/"+name, func(b *testing.B) {
				t := newTrial(b, size.pending, size.bytes, unlimited)
				for b.Loop() {
					round(t)
				}
				t.report()
			})
		}
		run("approve", true, func(t *trial) { t.approve(t.askForCard(approvable)) })
		run("deny", true, func(t *trial) { t.deny(t.askForCard(size.bytes)) })
		run("limited", false, func(t *trial) { t.deny(t.next(asks)) })
	}
}

// A trial is a gateway with pending intents, and the times taken on it.
type trial struct {
	b     *testing.B
	rig   *rig.Rig
	slack *fakeSlack
	agent *rig.Agent
	calls int
	// passed holds the messages that came while the trial waited for another.
	passed []slackMessage
	times  map[string][]time.Duration
}

func newTrial(b *testing.B, pending, bytes int, unlimited bool) *trial {
	r, s := slackRig(b, callbacks)
	r.YAML += fmt.Sprintf("limits: {open_intents: %d}\n", pending+1)
	s.unlimited, s.shown = unlimited, make(chan slackMessage, 2*pending)
	r.Node = r.Start()
	t := &trial{b: b, rig: r, slack: s, agent: r.Agent("requester"), times: map[string][]time.Duration{}}
	for range pending {
		t.agent.Ask("pay", t.arguments(bytes))
	}
	for i := 0; unlimited && i < pending; i++ {
		t.next(asks)
	}
	return t
}

// arguments differ from all earlier ones. The bulk is not in the memo, which the summary quotes.
func (t *trial) arguments(bytes int) string {
	t.calls++
	return encode(object{"cents": 1, "memo": fmt.Sprint("order ", t.calls), "iban": strings.Repeat("x", bytes)})
}

func asks(m slackMessage) bool { return m.updates == 0 && m.button("deny") != nil }

// next waits for a message to be posted or updated.
func (t *trial) next(match func(slackMessage) bool) slackMessage {
	for {
		if i := slices.IndexFunc(t.passed, match); i >= 0 {
			m := t.passed[i]
			t.passed = slices.Delete(t.passed, i, i+1)
			return m
		}
		select {
		case m := <-t.slack.shown:
			t.passed = append(t.passed, m)
		case <-time.After(rig.Patience):
			t.b.Fatal("gave up waiting for a message")
		}
	}
}

func (t *trial) askForCard(bytes int) slackMessage {
	arguments := t.arguments(bytes)
	start := time.Now()
	h := t.agent.Ask("pay", arguments)
	card := t.next(isCard(h))
	t.took("call-card", start)
	return card
}

func (t *trial) approve(card slackMessage) {
	t.decide(card, t.slack.press("UFIRST", card, "approve"), intent.Succeeded)
}

// deny times the press that submits the reason.
func (t *trial) deny(card slackMessage) {
	t.slack.deliver(t.rig.Node, t.slack.press("UFIRST", card, "deny"))
	t.decide(card, t.slack.submit("UFIRST", "Not this one."), intent.Denied)
}

func (t *trial) decide(card slackMessage, press object, want intent.Status) {
	id, _, _ := strings.Cut(at[string](card.button("deny"), "value"), " ")
	start := time.Now()
	t.slack.deliver(t.rig.Node, press)
	t.took("press-ack", start)
	t.agent.Await(intent.ID(id)).Want(want)
	t.took("press-result", start)
	t.next(func(m slackMessage) bool {
		return m.ts == card.ts && strings.HasPrefix(strings.ToLower(m.text), string(want))
	})
	t.took("press-card", start)
}

func (t *trial) took(span string, start time.Time) {
	t.times[span] = append(t.times[span], time.Since(start))
}

func (t *trial) report() {
	for span, times := range t.times {
		slices.Sort(times)
		t.b.ReportMetric(times[len(times)/2].Seconds()*1000, span+"-ms")
	}
}
