package entry

import (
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
	// Principal is a subject that acted, or that the entry is about.
	Principal string
	Tool      string
	// Outcome is an entry's status or outcome.
	Outcome intent.Status
	// From is inclusive, and Until is not.
	From, Until time.Time
}

// ParseFilter reads a filter from named parameters, such as a URL's. Any error is a Refusal.
func ParseFilter(tenant string, parameter func(name string) string) (f Filter, err error) {
	get := func(name string) string { return strings.TrimSpace(parameter(name)) }
	f = Filter{
		Tenant: tenant, Intent: strings.ToLower(get("intent")), Principal: get("principal"),
		Tool: get("tool"), Outcome: intent.Status(strings.ToLower(get("outcome"))),
	}
	if f.Intent != "" && len(f.Intent) < intent.ShortLength {
		return f, intent.Refuse(intent.CodeInvalid, "Give at least %d characters of the intent's ID.", intent.ShortLength)
	}
	if f.Outcome != "" && !slices.Contains(intent.Statuses, f.Outcome) {
		return f, intent.Refuse(intent.CodeInvalid, "The outcome must be one of %v.", intent.Statuses)
	}
	if f.From, err = parseTime("from", get("from")); err == nil {
		f.Until, err = parseTime("until", get("until"))
	}
	return f, err
}

func parseTime(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return at, nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	return time.Time{}, intent.Refuse(intent.CodeInvalid, "%q must be a time such as 2026-03-01T09:00:00Z, a date in UTC such as 2026-03-01, or an age such as 24h.", name)
}

// Selects reports whether the entry is one that the filter asks for.
func (f Filter) Selects(e *Entry) bool {
	who := Mask(f.Tenant, f.Principal)
	return (e.Tenant == f.Tenant || e.Tenant == "") && strings.HasPrefix(string(e.Intent), f.Intent) &&
		(who == "" || e.Subject == who || e.Caller == who) && (f.Tool == "" || e.Tool == f.Tool) &&
		(f.Outcome == "" || e.Status == f.Outcome || e.Outcome == f.Outcome) && f.overlaps(e.Time, e.Time)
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
	} {
		if (t.field == "" || t.value != "") && !z.terms[t] {
			sum := t.sum()
			z.terms[t], s.Terms = true, append(s.Terms, sum[:]...)
		}
	}
}

// Screen returns a test that every summary with a selected entry passes, and few others.
func (f Filter) Screen() func(Summary) bool {
	wanted := func(tenant string) (sums [][4]byte) {
		for _, t := range []term{
			{tenant: tenant},
			{tenant, "intent", intent.ID(f.Intent).Short()},
			{tenant, "principal", Mask(f.Tenant, f.Principal)},
			{tenant, "tool", f.Tool},
			{tenant, "outcome", string(f.Outcome)},
		} {
			if t.value != "" || t.field == "" {
				sums = append(sums, t.sum())
			}
		}
		return sums
	}
	own, nobodys := wanted(f.Tenant), wanted("")
	return func(s Summary) bool {
		return f.overlaps(s.Earliest, s.Latest) && (!slices.ContainsFunc(own, s.lacks) || !slices.ContainsFunc(nobodys, s.lacks))
	}
}

func (s Summary) lacks(sum [4]byte) bool {
	for terms := s.Terms; len(terms) >= len(sum); terms = terms[len(sum):] {
		if [4]byte(terms) == sum {
			return false
		}
	}
	return true
}
