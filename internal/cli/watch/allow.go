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

// A callPattern is which calls an allowance covers: the same agent's, in the same project, with no other arguments
// and the same values but for the free ones. It never goes by a prefix, which "..", a link or a shell's && would escape.
type callPattern struct {
	call      api.Intent
	arguments map[string]jsontext.Value
	names     []string
	free      map[string]bool
	turn      int
}

// newCallPattern leaves only the text of a named file free.
func newCallPattern(in api.Intent) *callPattern {
	p := &callPattern{call: in, arguments: edits.Members(in.Arguments), free: map[string]bool{}}
	p.names = slices.Sorted(maps.Keys(p.arguments))
	if slices.ContainsFunc(fileNames, func(name string) bool { return p.arguments[name] != nil }) {
		for _, name := range fileTexts {
			p.free[name] = p.arguments[name] != nil
		}
	}
	return p
}

func (p *callPattern) request() *api.AllowRequest {
	caller := p.call.Caller
	parts := []string{"caller.agent == " + strconv.Quote(caller.Agent), "caller.project == " + strconv.Quote(caller.Project)}
	var names []string
	for _, name := range p.names {
		if names = append(names, strconv.Quote(name)); !p.free[name] {
			// dyn lets any argument be named, whatever the tool's schema declares.
			parts = append(parts, fmt.Sprintf("dyn(args)[%q] == %s", name, literal(p.arguments[name])))
		}
	}
	parts = append(parts, "dyn(args).all(name, name in ["+strings.Join(names, ", ")+"])")
	return &api.AllowRequest{Tool: p.call.Tool, Subject: caller.Subject, When: strings.Join(parts, " && "), For: allowTimes[p.turn%len(allowTimes)]}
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

func (p *callPattern) describe() []line {
	var s sheet
	request := p.request()
	s.fact(plain, "Allows", request.Tool+" by "+request.Subject)
	s.fact(plain, "From", "the same agent and project, waiting calls included")
	for i, name := range p.names {
		if label := fmt.Sprintf("%d  args.%s", i+1, view.Clip(name, 40)); p.free[name] {
			s.fact(red, label, "ANY VALUE")
		} else {
			s.fact(plain, label, "only "+view.Clip(inert.JSONLine(p.arguments[name]), edits.LongText))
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
		q.offer(m, newCallPattern(m.Intent))
	}
}

func (q *Queue) offer(m api.Matter, p *callPattern) {
	request := p.request()
	q.confirm(m, "Allow such calls for "+request.For+"?", p.describe(), Action{Allow: request})
	q.dialog.keys += "  1-9 free or fix an argument  t another time"
	q.dialog.other = func(key string) {
		if n, err := strconv.Atoi(key); err == nil && len(key) == 1 && n >= 1 && n <= len(p.names) {
			p.free[p.names[n-1]] = !p.free[p.names[n-1]]
		} else if key == "t" {
			p.turn++
		} else {
			return
		}
		q.offer(m, p)
	}
}

// Allowed says that an allowance is in force. The call that it was made from stays until the gateway has cast the vote.
func (q *Queue) Allowed(given api.Allowance, like api.Matter) {
	q.allowed = like.ID
	q.Say(fmt.Sprintf("Allowed until %s. To end that sooner: nodgate allow --revoke %s", given.ExpiresAt.Local().Format(time.TimeOnly), given.ID))
}
