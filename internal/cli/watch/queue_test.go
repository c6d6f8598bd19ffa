package watch_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/watch"
	"github.com/nodgate/nodgate/internal/intent"
)

// A desk is a queue with a clock, drawn after every change as the terminal does.
type desk struct {
	watch.Queue
	t   *testing.T
	now time.Time
}

func newDesk(t *testing.T) *desk { return &desk{t: t, now: time.Unix(1e9, 0)} }

func call(n int, arguments string) api.Matter {
	return api.Matter{Intent: api.Intent{
		Handle: api.Handle{ID: intent.ID(strings.Repeat(fmt.Sprint(n), 38))}, RequestedAt: time.Unix(int64(n), 0),
		Target: api.Target{Tool: "write_file", Arguments: []byte(arguments)},
	}}
}

var styles = regexp.MustCompile(`\x1b\[\d*m`)

func (d *desk) screen() string {
	return styles.ReplaceAllString(strings.Join(d.Draw(60, 24, d.now), "\n"), "")
}

func (d *desk) list(pending ...api.Matter) { d.Update(pending, d.now); d.screen() }

// press waits, presses a key, and checks which intent that decided on, if any.
func (d *desk) press(after time.Duration, key string, want api.Matter) (action watch.Action) {
	d.t.Helper()
	d.now = d.now.Add(after)
	action = d.Press(key, d.now)
	got, verdict := action.On, action.Vote.Verdict
	if got.ID != want.ID || (verdict != "" || action.Allow != nil || action.Edit != nil) != (want.ID != "") {
		d.t.Fatalf("%q gave %q on %q, want a verdict on %q", key, verdict, got.ID, want.ID)
	}
	if verdict != "" {
		d.Decided(got, got, d.now)
	}
	d.screen()
	return action
}

func (d *desk) shows(phrases ...string) {
	d.t.Helper()
	for _, phrase := range phrases {
		if screen := d.screen(); !strings.Contains(screen, phrase) {
			d.t.Fatalf("%q is not on the screen:\n%s", phrase, screen)
		}
	}
}

var first, second, third, nothing = call(1, `{}`), call(2, `{}`), call(3, `{}`), api.Matter{}

func TestTheCursorStaysOnItsIntent(t *testing.T) {
	d := newDesk(t)
	d.list(second)
	d.list(third, first, second)
	d.press(watch.Settle, "a", second)
}

func TestAHaltedCallTakesASecondKeyAndAFutileVoteIsNotAskedFor(t *testing.T) {
	d, halted, futile := newDesk(t), second, first
	halted.Halted, futile.VoteHelps = "Suspected fraud.", new(false)
	d.list(futile, second)
	d.list(futile, halted)
	d.shows("HALTED", "Suspected fraud.")
	d.press(watch.Settle, "a", nothing)
	d.shows("This is halted")
	d.press(watch.Settle, "y", halted)
	d.press(watch.Settle, "a", nothing)
}

func TestAKeyMeantForAVanishedCallDecidesNothing(t *testing.T) {
	d := newDesk(t)
	d.list(first, second)
	for range 10 {
		d.list(second)
		d.press(time.Second, "a", nothing)
	}
	d.press(0, "n", nothing)
	d.press(watch.Settle, "d", nothing)
	d.press(0, "\r", second)
}

func TestNorDoesItReachANewcomer(t *testing.T) {
	d := newDesk(t)
	d.list(first)
	d.list()
	d.list(second)
	d.press(2*time.Second, "a", nothing)
}

func TestAKeyThatIsHeldDownDecidesOnce(t *testing.T) {
	d := newDesk(t)
	d.list(first, second)
	d.press(watch.Settle, "a", first)
	d.list(first, second) // Read before the decision.
	d.press(660*time.Millisecond, "a", nothing)
	for range 100 {
		d.press(30*time.Millisecond, "a", nothing)
	}
	d.press(watch.Settle, "aaa", nothing)
	d.press(watch.Settle, "a", second)
}

func TestAWriteIsShownAsADiff(t *testing.T) {
	d := newDesk(t)
	same := strings.Repeat(`same\n`, 500)
	write := call(1, `{"content":"`+same+`\tnew\r\n","path":"notes.txt","size":9007199254740993}`)
	write.Preview = []byte(`{"content":"` + same + `old\n"}`)
	d.list(write)
	d.shows(`args.path            "notes.txt"`, "9007199254740993", "at line 498", "\n- old\n", `+ →   new\u000d`)
}

func TestACallThatMayBeARepeatNamesNoEarlierOne(t *testing.T) {
	d := newDesk(t)
	asked := call(1, `{}`)
	asked.Repeat = intent.Forgotten
	d.list(asked)
	d.shows("REPEAT?", "lost the keys")
}

func TestLongTextScrollsAndStaysText(t *testing.T) {
	d := newDesk(t)
	d.list(call(1, `{"a\u001b[2J":"\u202e","text":"\u001b]0;title\u0007`+strings.Repeat(`line\n`, 100)+strings.Repeat("界", 40)+`end"}`))
	d.shows("more lines below", `│ \u001b]0;title\u0007line`, `\u202e`)
	if strings.ContainsAny(d.screen(), "\x1b\a\u202e") {
		t.Errorf("the screen has an agent's control characters: %q", d.screen())
	}
	d.press(0, "G", nothing)
	d.shows("↪ " + strings.Repeat("界", 11) + "end")
}

func TestAReasonIsNeverTakenForKeys(t *testing.T) {
	d := newDesk(t)
	slowly := func(text string) {
		for _, key := range text {
			d.press(time.Second, string(key), nothing)
		}
	}
	d.list(first, second, third)
	slowly("dnot safe, qq\x7f\x7f")
	d.Paste("at\nall")
	d.list(second, third)
	if got := d.press(0, "\r", first).Vote; got.Verdict != intent.Deny || got.Reason != "not safe, at all" {
		t.Errorf("the vote is %+v", got)
	}
	slowly("dnot safe\r") // No call is open.
	slowly("ndnot safe\x1b")
	d.press(time.Second, "a", second)
}

func TestACallThatNobodyWaitsForTakesASecondKey(t *testing.T) {
	d := newDesk(t)
	asked := call(1, `{}`)
	asked.Caller = api.Party{Agent: "codex", Project: "/src/shop"}
	d.list(asked)
	d.shows("from codex  in shop", "/src/shop (its own claim)")
	asked.UnattendedSince = d.now
	d.list(asked)
	d.shows("NOBODY WAITS", "has waited for this since")
	for range 3 {
		d.press(watch.Settle, "a", nothing)
	}
	d.press(watch.Settle, "y", asked)
}

func TestAChangeIsShownBeforeItIsSent(t *testing.T) {
	d := newDesk(t)
	asked := call(1, `{"amount":100,"to":"7"}`)
	asked.Approval.Amendable = []string{"*"}
	d.list(asked)
	d.press(0, "e", nothing)
	d.press(0, "to=8\r", nothing)
	d.shows("- \"7\"\n+ \"8\"\n", "with these changes?")
	d.press(0, "y", nothing)
	d.press(0, "n", nothing)

	const mistake = `{"amount":5,}`
	d.Edited(asked, []byte(mistake))
	d.press(0, "e", nothing)
	if draft := d.press(0, "\r", asked).Edit; string(draft) != mistake {
		t.Errorf("the editor gets %s", draft)
	}
	d.Edited(asked, []byte("\ufeff{\"to\": \"7\",\r\n\"amount\": 9007199254740993}\r\n"))
	d.shows("- 100\n+ 9007199254740993\n")
	if got := d.press(watch.Settle, "y", asked).Vote; got.Verdict != intent.Amend || string(got.Arguments) != `{"amount":9007199254740993,"to":"7"}` {
		t.Errorf("the vote is %s on %s", got.Verdict, got.Arguments)
	}
}

func TestAPlanThatChangesHasToBeReadAgain(t *testing.T) {
	d := newDesk(t)
	plan := api.Plan{PlanHandle: api.PlanHandle{ID: first.ID, Digest: "all"}}
	for i, step := range []api.Matter{first, second, third} {
		step.Step = &api.PlanStep{Plan: first.ID, Number: i + 1, Of: 3}
		plan.Steps = append(plan.Steps, step.Intent)
	}
	d.list(plan.Matter())
	d.press(0, "x", nothing)
	d.press(0, "2-3\r", nothing)
	d.shows("1 to 3: 3 calls of write_file", "steps 2 and 3")
	if got := d.press(watch.Settle, "a", plan.Matter()).Vote.LeaveOut; !slices.Equal(got, []intent.ID{second.ID, third.ID}) {
		t.Errorf("it leaves out %s", got)
	}
	plan.Digest = "shorter"
	d.list(plan.Matter())
	d.now, plan.Digest = d.now.Add(time.Minute), "shortest"
	d.list(plan.Matter())
	d.press(0, "a", nothing)
	d.press(watch.Settle, "a", plan.Matter())
}

func TestAChangeOfPolicyStaysOnTheScreenUntilCleared(t *testing.T) {
	d := newDesk(t)
	for _, step := range []struct {
		settings, key string
		shown         bool
	}{{"a", "", false}, {"a", "", false}, {"b", "", true}, {"b", "n", true}, {"b", "c", false}, {"a", "", true}} {
		d.Configured(step.settings, d.now)
		if d.press(0, step.key, nothing); strings.Contains(d.screen(), "policy changed") != step.shown {
			t.Fatalf("after %+v:\n%s", step, d.screen())
		}
	}
}
