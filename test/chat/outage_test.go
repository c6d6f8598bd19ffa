package chat_test

import (
	"flag"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func down(string, url.Values) string { return "down" }

func wantCards(t *testing.T, s *fakeSlack, n int, handles ...api.Handle) {
	t.Helper()
	for _, h := range handles {
		if cards := s.matching(isCard(h)); len(cards) != n {
			t.Errorf("%s has %d cards, want %d", h.ID, len(cards), n)
		}
	}
}

func TestAnOutageAndARestartLoseNothingAndBlockNothing(t *testing.T) {
	r, s := startSlack(t, callbacks)
	posted, kept := pay(r, 2, "posted before"), pay(r, 1, "pressed after")
	s.card(posted)
	oldCard := s.card(kept)

	s.fail(down)
	ended, waiting := pay(r, 1, "ended meanwhile"), pay(r, 1, "still waiting")
	for _, h := range []api.Handle{posted, ended} {
		r.Person("first", "Approve").Approve(h)
	}
	r.Person("second", "Approve").Approve(posted)
	r.Agent("requester").Await(posted.ID).Want(intent.Succeeded)
	r.Agent("requester").Await(ended.ID).Want(intent.Succeeded)
	r.Stop()
	s.fail(nil)
	r.Node = r.Start()

	s.card(waiting)
	if card := s.card(posted, "Succeeded"); card.updates != 1 {
		t.Errorf("four changes took %d updates, want them merged", card.updates)
	}
	s.deliver(r.Node, s.press("UFIRST", oldCard, "approve"))
	s.card(kept, "Succeeded")
	wantCards(t, s, 0, ended)
	wantCards(t, s, 1, posted, kept, waiting)
}

func TestABurstKeepsToRetryAfterAndToItsOrder(t *testing.T) {
	r, s := startSlack(t, callbacks)
	s.fail(down)
	var burst []api.Handle
	for n := range 8 {
		burst = append(burst, pay(r, 1, strconv.Itoa(n)))
	}
	r.Stop()
	s.fail(nil)
	r.Node = r.Start()
	for _, h := range burst {
		s.card(h)
	}
	wantCards(t, s, 1, burst...)
	for n, card := range s.matching(func(slackMessage) bool { return true }) {
		if !isCard(burst[n])(card) {
			t.Fatalf("card %d is another call's: %s", n, card.words())
		}
	}
	if locked(&s.mu, func() int { return s.throttled }) == 0 {
		t.Error("the burst never met the rate limit")
	}
}

func TestOneBadChannelOrCardHoldsUpNoOther(t *testing.T) {
	r, s := startSlack(t, callbacks)
	s.fail(func(_ string, form url.Values) string {
		switch {
		case form.Get("channel") == "CREFUNDS":
			return "not_in_channel"
		case strings.Contains(form.Get("blocks"), "unpublished limit"):
			return "msg_blocks_too_long"
		}
		return ""
	})
	stuck := r.Agent("requester").Ask("refund", `{}`)
	if bare := s.card(pay(r, 1, "unpublished limit"), "could not be shown whole"); bare.button("approve") != nil {
		t.Error("a card without its arguments offers Approve")
	}
	deleted := pay(r, 2, "deleted")
	s.card(deleted)
	rig.Eventually(t, "advice in the log", func() bool { return hasAll(r.Logs(), "not_in_channel", "invite the app") })

	s.mu.Lock()
	s.messages, s.fault = nil, nil
	s.mu.Unlock()
	r.Person("first", "Approve").Approve(deleted)
	s.card(deleted, "Approved by first")
	s.card(stuck)
}

func TestReplicasPostOnceAndShareWhatTheyHaveSeen(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	r.StartNATS()
	first := r.Start()
	r.Node = first
	before := pay(r, 1, "before")
	card := s.card(before)
	r.Node = r.Start()
	during := pay(r, 1, "during")
	s.card(during)

	header, body := signSlack(signingSecret, time.Now(), s.press("UREADER", card, "approve"))
	post(t, first.URL+"/slack/interactions", header, body)
	s.told("UREADER")
	header.Set("X-Slack-Signature", "v0="+strings.ToUpper(header.Get("X-Slack-Signature")[3:]))
	post(t, r.URL+"/slack/interactions", header, body)

	first.Stop()
	s.deliver(r.Node, s.press("UFIRST", card, "approve"))
	s.card(before, "Succeeded")
	wantCards(t, s, 1, before, during)
	if replies := s.matching(func(m slackMessage) bool { return m.user == "UREADER" }); len(replies) != 1 {
		t.Errorf("a click and its replay were handled %d times", len(replies))
	}
}

func TestAClickIsAcknowledgedWhileSlackHangs(t *testing.T) {
	r, s := startSlack(t, callbacks)
	card := s.card(pay(r, 1, "chairs"))
	press := s.press("UFIRST", card, "deny")
	s.mu.Lock() // The fake answers nothing meanwhile, so the modal cannot open.
	defer s.mu.Unlock()
	s.deliver(r.Node, press)
	if hasAll(r.Logs(), "asking for a reason") {
		t.Error("the acknowledgement waited for the request to Slack to time out")
	}
}

func TestAKilledProcessCatchesUpOnWhatEndedMeanwhile(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	process := r.Spawn()
	r.Node = process.Node
	h := pay(r, 1, "chairs")
	s.card(h)
	// The second card proves that the first one's receipt is on disk.
	s.card(pay(r, 1, "later"))
	process.Kill()

	configured := r.YAML
	r.YAML = shop
	r.Node = r.Start()
	r.Agent("requester").Call(api.ToolWithdraw, rig.ByID(h.ID))
	r.YAML = configured
	r.Restart()
	wantNoButtons(t, s.card(h, "Withdrawn"))
	wantCards(t, s, 1, h)
}

func TestAReplicaTakesOverFromOneThatWasKilled(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	r.StartNATS()
	process := r.Spawn()
	r.Node = process.Node
	h := pay(r, 1, "chairs")
	s.card(h)
	s.card(pay(r, 1, "later"))
	process.Kill()

	r.Node = r.Start()
	r.Person("first", "Approve").Approve(h)
	s.card(h, "Succeeded")
	wantCards(t, s, 1, h)
}

func TestACardGetsItsArgumentsBackWithItsTool(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := pay(r, 1, "chairs")
	s.card(h, "chairs")
	configured := r.YAML
	r.YAML = strings.Replace(configured, "  pay:", "  renamed:", 1)
	r.Restart()
	if card := s.card(h, "not in the current configuration"); card.button("approve") != nil || hasAll(card.words(), "chairs") {
		t.Errorf("a call whose sensitive arguments cannot be known is shown as %s", card.words())
	}
	r.YAML = configured
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	rig.Must(t, r.Gateway.Reload(cfg))
	s.deliver(r.Node, s.press("UFIRST", s.card(h, "chairs"), "approve"))
	s.card(h, "Succeeded")
}

func TestACardWaitsForItsToolToNameTheChannel(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	configured := r.YAML
	r.YAML = shop
	r.Node = r.Start()
	h := r.Agent("requester").Ask("refund", `{"memo":"for one team"}`)
	r.YAML = strings.Replace(configured, "  refund:", "  renamed:", 1)
	r.Restart()
	s.card(pay(r, 1, "later"))
	r.YAML = configured
	r.Restart()
	if card := s.card(h, "for one team"); card.channel != "CREFUNDS" {
		t.Errorf("the card is in %s, want the tool's own channel", card.channel)
	}
}

var burst = flag.Int("burst", 80, "how many calls arrive at once")

func TestABurstIsFoldedIntoADigest(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	r.YAML += fmt.Sprintf("limits: {open_intents: %d}\n", *burst+1)
	r.Node = r.Start()
	agent := r.Agent("requester")
	s.fail(down) // However slowly the calls come, they pile up.
	for n := range *burst {
		agent.Ask("pay", encode(object{"cents": 1, "memo": strconv.Itoa(n)}))
	}
	s.fail(nil)
	cards := func() int { return len(s.matching(func(m slackMessage) bool { return m.button("approve") != nil })) }
	folded := func() (sum int) {
		for _, digest := range s.matching(func(m slackMessage) bool { return m.button("open")["url"] == r.URL+"/inbox" }) {
			n, err := strconv.Atoi(regexp.MustCompile(`(\d+) more call`).FindStringSubmatch(strings.ReplaceAll(digest.text, ",", ""))[1])
			rig.Must(t, err)
			sum += n
		}
		return sum
	}
	rig.Eventually(t, "a digest", func() bool { return folded() > 0 })

	// A call that comes once the queue is moving gets its card after all that are owed one.
	s.mu.Lock()
	s.unlimited = true
	s.mu.Unlock()
	rig.Eventually(t, "the cards of the queue", func() bool { return cards() >= 25 })
	s.card(pay(r, 1, "after the burst"))
	if t.Logf("%d cards, and %d in digests", cards(), folded()); cards() > 40 || cards()+folded() > *burst+1 {
		t.Errorf("those are too many for %d calls", *burst)
	}
}
