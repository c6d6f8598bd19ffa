package watch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/edits"
	"github.com/nodgate/nodgate/internal/inert"
)

var (
	// allowTimes are offered in turn.
	allowTimes = []string{"15m", "1h", "5m"}
	// fileNames are the arguments that name one file, and fileTexts those that say what to write there.
	fileNames = []string{"path", "file_path", "paths"}
	fileTexts = []string{"content", "contents", "edits", "old_string", "new_string", "change"}
)

// A likeness is which calls count as like one: the same agent's, in the same project, with no other arguments
// and the same values but for the free ones. It never goes by a prefix, which "..", a link or a shell's && would escape.
type likeness struct {
	call      api.Intent
	arguments map[string]jsontext.Value
	names     []string
	free      map[string]bool
	turn      int
}

// newLikeness leaves only the text of a named file free.
func newLikeness(in api.Intent) *likeness {
	l := &likeness{call: in, arguments: edits.Members(in.Arguments), free: map[string]bool{}}
	l.names = slices.Sorted(maps.Keys(l.arguments))
	if slices.ContainsFunc(fileNames, func(name string) bool { return l.arguments[name] != nil }) {
		for _, name := range fileTexts {
			l.free[name] = l.arguments[name] != nil
		}
	}
	return l
}

func (l *likeness) request() *api.AllowRequest {
	caller := l.call.Caller
	parts := []string{"caller.agent == " + strconv.Quote(caller.Agent), "caller.project == " + strconv.Quote(caller.Project)}
	var names []string
	for _, name := range l.names {
		if names = append(names, strconv.Quote(name)); !l.free[name] {
			// dyn lets any argument be named, whatever the tool's schema declares.
			parts = append(parts, fmt.Sprintf("dyn(args)[%q] == %s", name, literal(l.arguments[name])))
		}
	}
	parts = append(parts, "dyn(args).all(name, name in ["+strings.Join(names, ", ")+"])")
	return &api.AllowRequest{Tool: l.call.Tool, Subject: caller.Subject, When: strings.Join(parts, " && "), For: allowTimes[l.turn%len(allowTimes)]}
}

// literal writes JSON in CEL, whose escapes are Go's.
func literal(value jsontext.Value) string {
	var parts []string
	switch value.Kind() {
	case '"':
		return strconv.Quote(edits.Text(value))
	case '[':
		var items []jsontext.Value
		_ = json.Unmarshal(value, &items) // It is a list.
		for _, item := range items {
			parts = append(parts, literal(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case '{':
		object := edits.Members(value)
		for _, name := range slices.Sorted(maps.Keys(object)) {
			parts = append(parts, strconv.Quote(name)+": "+literal(object[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return string(value)
}

func (l *likeness) describe() []line {
	var s sheet
	request := l.request()
	s.fact(plain, "Allows", request.Tool+" by "+request.Subject)
	s.fact(plain, "From", "the same agent and project, waiting calls included")
	for i, name := range l.names {
		if label := fmt.Sprintf("%d  args.%s", i+1, view.Clip(name, 40)); l.free[name] {
			s.fact(red, label, "ANY VALUE")
		} else {
			s.fact(plain, label, "only "+view.Clip(inert.JSONLine(l.arguments[name]), edits.LongText))
		}
	}
	s.fact(plain, "Never", "an identical repeat, unless the tool is repeatable")
	s.block("Condition", request.When)
	return append(s.facts, s.blocks...)
}

// allow shows an allowance for calls like m, and asks.
func (q *Queue) allow(m api.Matter) {
	switch {
	case m.Plan != nil || m.Step != nil:
		q.Say("A plan cannot be allowed for a while.")
	case m.Approval.StepUp:
		q.Say("A call that takes step-up cannot be allowed for a while.")
	default:
		q.Say("")
		q.offer(m, newLikeness(m.Intent))
	}
}

func (q *Queue) offer(m api.Matter, l *likeness) {
	request := l.request()
	q.confirm(m, "Allow such calls for "+request.For+"?", l.describe(), Action{Allow: request})
	q.dialog.keys += "  1-9 free or fix an argument  t another time"
	q.dialog.other = func(key string) {
		if n, err := strconv.Atoi(key); err == nil && len(key) == 1 && n >= 1 && n <= len(l.names) {
			l.free[l.names[n-1]] = !l.free[l.names[n-1]]
		} else if key == "t" {
			l.turn++
		} else {
			return
		}
		q.offer(m, l)
	}
}

// Allowed says that an allowance is in force. The call that it was made from stays until the gateway has cast the vote.
func (q *Queue) Allowed(given api.Allowance, like api.Matter) {
	q.allowed = like.ID
	q.Say(fmt.Sprintf("Allowed until %s. To end that sooner: nodgate allow --revoke %s", given.ExpiresAt.Local().Format(time.TimeOnly), given.ID))
}
