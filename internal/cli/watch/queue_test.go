package watch_test

import (
	"fmt"
	"regexp"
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

func call(n int, arguments string) api.Intent {
	return api.Intent{
		Handle: api.Handle{ID: intent.ID(strings.Repeat(fmt.Sprint(n), 38))}, RequestedAt: time.Unix(int64(n), 0),
		Target: api.Target{Tool: "write_file", Arguments: []byte(arguments)},
	}
}

var styles = regexp.MustCompile(`\x1b\[\d*m`)

func (d *desk) screen() string {
	return styles.ReplaceAllString(strings.Join(d.Draw(60, 24, d.now), "\n"), "")
}

func (d *desk) list(pending ...api.Intent) { d.Update(pending, d.now); d.screen() }

// press waits, presses a key, and checks which intent that decided on, if any.
func (d *desk) press(after time.Duration, key string, want api.Intent) {
	d.t.Helper()
	d.now = d.now.Add(after)
	got, verdict := d.Press(key, d.now)
	if got.ID != want.ID || (verdict != "") != (want.ID != "") {
		d.t.Fatalf("%q gave %q on %q, want a verdict on %q", key, verdict, got.ID, want.ID)
	}
	d.Decided(got.ID)
	d.screen()
}

func (d *desk) shows(phrases ...string) {
	d.t.Helper()
	for _, phrase := range phrases {
		if screen := d.screen(); !strings.Contains(screen, phrase) {
			d.t.Fatalf("%q is not on the screen:\n%s", phrase, screen)
		}
	}
}

var first, second, third, nothing = call(1, `{}`), call(2, `{}`), call(3, `{}`), api.Intent{}

func TestTheCursorStaysOnItsIntent(t *testing.T) {
	d := newDesk(t)
	d.list(second)
	d.list(third, first, second)
	d.press(watch.Settle, "a", second)
}

func TestAKeyMeantForAVanishedCallDecidesNothing(t *testing.T) {
	d := newDesk(t)
	d.list(first, second)
	for range 10 {
		d.list(second)
		d.press(time.Second, "a", nothing)
	}
	d.press(0, "n", nothing)
	d.press(watch.Settle, "d", second)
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
