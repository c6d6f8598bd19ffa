package entry

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Filter selects a tenant's entries, and those of no tenant, by its fields that are set.
type Filter struct {
	Tenant string
	// Intent is an ID, or at least as much of its start as people are shown.
	Intent string
	// Principal is a subject that acted, or that the entry is about. Alias is another that the same party can be logged under.
	Principal, Alias string
	Tool             string
	// Events are those of which an entry has to be one.
	Events  []string
	Verdict intent.Verdict
	// Outcome is an entry's status or outcome.
	Outcome intent.Status
	// From is inclusive, and Until is not.
	From, Until time.Time
}

// verdicts has the past tense too, since people search for what was done.
var verdicts = map[string]intent.Verdict{
	"": "", "approve": intent.Approve, "approved": intent.Approve, "deny": intent.Deny, "denied": intent.Deny, "amend": intent.Amend, "amended": intent.Amend,
}

// ParseFilter reads a filter from named parameters, such as a URL's. Any error is a Refusal.
func ParseFilter(tenant string, parameter func(name string) string) (f Filter, err error) {
	get := func(name string) string { return strings.TrimSpace(parameter(name)) }
	word := func(name string) string { return strings.ToLower(get(name)) }
	verdict, known := verdicts[word("verdict")]
	f = Filter{
		Tenant: tenant, Intent: word("intent"), Principal: get("principal"), Tool: get("tool"),
		Events: strings.Fields(strings.ReplaceAll(word("event"), ",", " ")), Verdict: verdict, Outcome: intent.Status(word("outcome")),
	}
	if f.Principal != "" {
		f.Alias = get("alias")
	}
	switch {
	case f.Intent != "" && len(f.Intent) < intent.ShortLength:
		return f, intent.Refuse(intent.CodeInvalid, "Give at least %d characters of the intent's ID.", intent.ShortLength)
	case f.Outcome != "" && !slices.Contains(intent.Statuses, f.Outcome):
		return f, intent.Refuse(intent.CodeInvalid, "The outcome must be one of %v.", intent.Statuses)
	case !known:
		return f, intent.Refuse(intent.CodeInvalid, "The verdict must be %s, %s or %s.", intent.Approve, intent.Deny, intent.Amend)
	case len(f.Events) > len(Events), slices.ContainsFunc(f.Events, func(event string) bool { return !slices.Contains(Events, event) }):
		return f, intent.Refuse(intent.CodeInvalid, "The event must be one of %v.", Events)
	}
	now := time.Now()
	if f.From, err = ParseTime("from", get("from"), now); err == nil {
		f.Until, err = ParseTime("until", get("until"), now)
	}
	if err == nil && !f.Until.IsZero() && !f.From.Before(f.Until) {
		return f, intent.Refuse(intent.CodeInvalid, "The range is empty: it stops before %s UTC, and starts at %s. To include a day, stop before the next.", FormatTime(f.Until), FormatTime(f.From))
	}
	return f, err
}

// Names reports whether a subject, as the log writes it, is the filter's principal. Without one, every subject is.
func (f Filter) Names(subject string) bool {
	return f.Principal == "" || subject == Mask(f.Tenant, f.Principal) || f.Alias != "" && subject == Mask(f.Tenant, f.Alias)
}

// Selects reports whether the entry is one that the filter asks for.
func (f Filter) Selects(e *Entry) bool {
	return (e.Tenant == f.Tenant || e.Tenant == "") && strings.HasPrefix(string(e.Intent), f.Intent) && (f.Tool == "" || e.Tool == f.Tool) &&
		(len(f.Events) == 0 || slices.Contains(f.Events, e.Event)) && (f.Verdict == "" || e.Verdict == f.Verdict) &&
		(f.Outcome == "" || e.Status == f.Outcome || e.Outcome == f.Outcome) && f.overlaps(e.Time, e.Time) && (f.Names(e.Subject) || f.Names(e.Caller))
}

// MaySelect is false for many lines whose entries the filter does not select, which spares decoding them.
func (f Filter) MaySelect(line []byte) bool {
	return bytes.HasPrefix(Peek(line, IntentMember), []byte(f.Intent)) &&
		(len(f.Events) == 0 || slices.Contains(f.Events, string(Peek(line, EventMember))))
}

// A Member is how a value that needs no escapes begins in an entry's line.
type Member string

// The members that can be peeked at.
const (
	IntentMember Member = `"intent":"`
	EventMember  Member = `"event":"`
)

// Peek returns a member's value without decoding the line. If the entry has none, it may return one from its Fields, which come later.
func Peek(line []byte, name Member) []byte {
	_, rest, _ := bytes.Cut(line, []byte(name))
	value, _, _ := bytes.Cut(rest, []byte(`"`))
	return value
}

func (f Filter) overlaps(earliest, latest time.Time) bool {
	return !latest.Before(f.From) && (f.Until.IsZero() || earliest.Before(f.Until))
}

// A Summary says what some entries might match, so that a search can pass over them.
type Summary struct {
	Earliest time.Time `json:"earliest"`
	Latest   time.Time `json:"latest"`
	// Terms holds a four-byte checksum of each value that can be searched for.
	Terms []byte `json:"terms"`
}

type term struct{ tenant, field, value string }

// hasEvents marks the summaries that have terms for events and verdicts. Those of format 1 do not.
var hasEvents = term{field: "has", value: "events"}

func (t term) sum() [4]byte {
	return [4]byte(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(t.tenant+"\n"+t.field+"\n"+t.value))))
}

// A Summarizer makes the summary of the entries that it is given.
type Summarizer struct {
	Summary Summary
	terms   map[term]bool
}

// Add takes an entry into the summary.
func (z *Summarizer) Add(e *Entry) {
	s := &z.Summary
	if z.terms == nil {
		z.terms, s.Earliest = map[term]bool{}, e.Time
	}
	if e.Time.Before(s.Earliest) {
		s.Earliest = e.Time
	}
	if e.Time.After(s.Latest) {
		s.Latest = e.Time
	}
	for _, t := range [...]term{
		{tenant: e.Tenant},
		{e.Tenant, "intent", e.Intent.Short()},
		{e.Tenant, "principal", e.Subject},
		{e.Tenant, "principal", e.Caller},
		{e.Tenant, "tool", e.Tool},
		{e.Tenant, "outcome", string(e.Status)},
		{e.Tenant, "outcome", string(e.Outcome)},
		{e.Tenant, "event", e.Event},
		{e.Tenant, "verdict", string(e.Verdict)},
		hasEvents,
	} {
		if (t.field == "" || t.value != "") && !z.terms[t] {
			sum := t.sum()
			z.terms[t], s.Terms = true, append(s.Terms, sum[:]...)
		}
	}
}

// A need is met by a summary that has any one of its terms.
type need [][4]byte

// needs returns one for each field that has values.
func needs(tenant string, fields map[string][]string) (all []need) {
	for field, values := range fields {
		var sums need
		for _, value := range values {
			if value != "" {
				sums = append(sums, term{tenant, field, value}.sum())
			}
		}
		if sums != nil {
			all = append(all, sums)
		}
	}
	return all
}

// Screen returns a test that every summary with a selected entry passes, and few others.
func (f Filter) Screen() func(Summary) bool {
	marker := hasEvents.sum()
	of := func(tenant string) func(Summary) bool {
		present := term{tenant: tenant}.sum()
		always := needs(tenant, map[string][]string{
			"intent": {intent.ID(f.Intent).Short()}, "principal": {Mask(f.Tenant, f.Principal), Mask(f.Tenant, f.Alias)},
			"tool": {f.Tool}, "outcome": {string(f.Outcome)},
		})
		ifMarked := needs(tenant, map[string][]string{"event": f.Events, "verdict": {string(f.Verdict)}})
		return func(s Summary) bool {
			return s.has(present) && s.meets(always) && (s.meets(ifMarked) || !s.has(marker))
		}
	}
	own, nobodys := of(f.Tenant), of("")
	return func(s Summary) bool { return f.overlaps(s.Earliest, s.Latest) && (own(s) || nobodys(s)) }
}

func (s Summary) meets(all []need) bool {
	return !slices.ContainsFunc(all, func(sums need) bool { return !slices.ContainsFunc(sums, s.has) })
}

func (s Summary) has(sum [4]byte) bool {
	return s.hasAny(func(held [4]byte) bool { return held == sum })
}

func (s Summary) hasAny(wanted func([4]byte) bool) bool {
	for terms := s.Terms; len(terms) >= 4; terms = terms[4:] {
		if wanted([4]byte(terms)) {
			return true
		}
	}
	return false
}

// A Watchlist is a screen for many intents at once.
type Watchlist map[[4]byte]int

// Watch adds an intent with a count of one, and takes it off again with minus one.
func (w Watchlist) Watch(tenant string, id intent.ID, count int) {
	w[term{tenant, "intent", id.Short()}.sum()] += count
}

// Screen is true of every summary with an entry of a watched intent, and of few others.
func (w Watchlist) Screen(s Summary) bool {
	return s.hasAny(func(sum [4]byte) bool { return w[sum] > 0 })
}
