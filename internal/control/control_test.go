package control_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(second int) time.Time { return epoch.Add(time.Duration(second) * time.Second) }

// fold applies records such as "3:halt:a@9", which is directive 3 dated at second 9. "junk" cannot be read, and ">7" is Reached.
func fold(s control.State, records string) control.State {
	for record := range strings.FieldsSeq(records) {
		record, date, dated := strings.Cut(record, "@")
		parts := append(strings.Split(record, ":"), "", "")
		number, _ := strconv.Atoi(strings.TrimPrefix(parts[0], ">"))
		e := &control.Event{Number: uint64(number), At: at(number)}
		if second, _ := strconv.Atoi(date); dated {
			e.At = at(second)
		}
		switch id := parts[2]; parts[1] {
		case "halt":
			e.Halt = &control.Halt{ID: id}
		case "resume":
			e.Resume = &control.Halt{ID: id}
		case "allow":
			e.Allow = &control.Allowance{ID: id, Deadline: at(100)}
		case "grant":
			e.Grant = &control.Grant{ID: id, Deadline: at(100)}
		}
		switch {
		case record == "junk":
			s = s.Unreadable(epoch)
		case record[0] == '>':
			s = s.Reached(e.Number, epoch)
		default:
			s = s.Apply(e)
		}
	}
	return s
}

// describe lists what is in force, and the next number.
func describe(s control.State) string {
	var ids []string
	for _, h := range s.Halts {
		ids = append(ids, h.ID)
	}
	for _, a := range s.Allowances(epoch) {
		ids = append(ids, a.ID)
	}
	for _, g := range s.Grants(epoch) {
		ids = append(ids, g.ID)
	}
	return strings.Join(append(ids, fmt.Sprint("next=", s.Number+1)), " ")
}

func TestGaps(t *testing.T) {
	for _, c := range []struct{ name, records, want string }{
		{"in turn", "1:halt:a 2:allow:b 3:grant:c", "a b c next=4"},
		{"one missing", "1:halt:a 3:halt:b", "a gap-2 b next=4"},
		{"several missing", "4:halt:a", "gap-1-3 a next=5"},
		{"a resumption clears its gap", "1:halt:a 3:resume:gap-2", "a next=4"},
		{"but no other", "1:halt:a 4:resume:gap-2", "a gap-2-3 next=5"},
		{"earlier votes are void", "1:allow:a 2:grant:b 4:allow:c", "gap-3 c next=5"},
		{"also where the gap was not seen", "1:allow:a 2:halt:b 3:resume:gap-2", "b next=4"},
		{"an unreadable last record", "1:allow:a junk", "gap-2 next=3"},
		{"an unknown kind", "1:halt:a 2:novel", "a gap-2 next=3"},
		{"an unknown kind, twice", "1:novel 1:novel 2:resume:gap-1 1:novel", "next=3"},
		{"a run of losses is one gap", "junk 2:novel junk 5:halt:a", "gap-1-4 a next=6"},
		{"junk hides no directive", "junk junk 1:halt:a@0 2:halt:b@0", "gap-1-2 a b next=3"},
		{"a replay", "1:halt:a 2:resume:a 1:halt:a 2:resume:a", "next=3"},
		{"a number used again", "1:halt:a 2:halt:b 3:halt:c 2:halt:d@9 3:halt:e@10", "a b c gap-2-3 d e next=4"},
		{"and a replay after that", "1:halt:a 2:allow:b 1:halt:c@9 2:allow:b", "a gap-1-2 c next=2"},
		{"a lost tail", "1:halt:a >3", "a gap-2-3 next=4"},
		{"a whole tail", "1:halt:a >1", "a next=2"},
		{"a lost tail that was resumed", "1:halt:a 4:resume:gap-2-3 >3", "a next=5"},
	} {
		if got := describe(fold(control.State{}, c.records)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestADirectiveFromASlowClockIsNoReplay(t *testing.T) {
	s := fold(control.State{}, "1:halt:a 2:halt:b 1:halt:c@9")
	e := &control.Event{At: epoch, Halt: &control.Halt{ID: "d"}}
	s.Stamp(e)
	if got, want := describe(s.Apply(e)), "a b gap-1-2 c d next=3"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestATenantResumesASharedGapOnce(t *testing.T) {
	none := control.EveryTenant()
	one := fold(none, ">1")
	resumed := fold(control.State{}, "1:resume:gap-all-1 2:allow:a")
	for want, s := range map[string]control.State{
		"gap-all-1 next=2":   fold(control.State{}, "1:allow:a").Inherit(none, one),
		"a next=3":           resumed.Inherit(none, one),
		"gap-all-1-2 next=3": resumed.Inherit(one, fold(one, "junk")),
	} {
		if got := describe(s); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// kinds make the nth of many directives, none of which runs out or replaces another.
var kinds = map[string]func(id string) control.Event{
	"revocations": func(id string) control.Event { return control.Event{Revocation: &control.Revocation{Subject: id}} },
	"allowances": func(id string) control.Event {
		return control.Event{Allow: &control.Allowance{ID: id, Subject: id, By: intent.Principal{Subject: id}, Deadline: at(100)}}
	},
	"links": func(id string) control.Event {
		return control.Event{Link: &control.Link{ID: id, Account: control.Account{User: id}, Expires: at(100)}}
	},
	"passkeys": func(id string) control.Event {
		return control.Event{Passkey: &control.Passkey{ID: id, Credential: []byte(id)}}
	},
}

func directive(s control.State, kind, id string) control.State {
	e := kinds[kind](id)
	e.At, e.By = epoch, intent.Principal{Subject: id}
	s.Stamp(&e)
	return s.Apply(&e)
}

func TestADirectiveLeavesEarlierStatesAndOtherSubjectsAlone(t *testing.T) {
	var before control.State
	for _, id := range []string{"ann", "anna"} {
		before = directive(directive(directive(before, "links", id), "passkeys", id), "allowances", id)
	}
	held := func(s control.State, id string) []int {
		p := intent.Principal{Subject: id}
		return []int{len(s.LinksOf(p, epoch)), len(s.PasskeysOf(p)), len(s.AllowancesBy(p, epoch))}
	}
	after := directive(before, "revocations", "ann")
	if got := slices.Concat(held(before, "ann"), held(after, "ann"), held(after, "anna")); !slices.Equal(got, []int{1, 1, 1, 0, 0, 0, 1, 1, 1}) {
		t.Errorf("got %v", got)
	}
}

func BenchmarkFold(b *testing.B) {
	for _, kind := range []string{"revocations", "allowances", "links", "passkeys"} {
		for _, n := range []int{20_000, 200_000} {
			b.Run(fmt.Sprint(kind, "/", n), func(b *testing.B) {
				for b.Loop() {
					many(control.State{}, kind, n)
				}
			})
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			s := many(many(control.State{}, "revocations", n), "allowances", n)
			in := &intent.Intent{Status: intent.Pending}
			in.Caller.Subject = intent.Hash("allowances", "7")[:12]
			for b.Loop() {
				_, _ = s.Check(in), s.AllowancesFor(in, epoch)
			}
		})
	}
}

func many(s control.State, kind string, n int) control.State {
	for i := range n {
		s = directive(s, kind, intent.Hash(kind, strconv.Itoa(i))[:12])
	}
	return s
}
