package store_test

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// A read can be ahead of the view. If an outcome then counted as read, a retry of its call would ask for it a second time.
func TestTheViewIsBroughtAsFarAsAnyRead(t *testing.T) {
	t.Parallel()
	at := embedded(t)
	here := at.open()
	view, in := openView(t, here), ask(t, here, "call")
	withdraw(t, at.open(), in)
	in, err := here.Intents.Get(t.Context(), in.Ref())
	must(t, err)
	if unread, err := view.Unread(t.Context(), in.ID, in.Became().Seq); !unread || err != nil {
		t.Errorf("the %s intent's outcome: unread = %t, %v", in.Status, unread, err)
	}
}

// The writing process is spared decoding, and must not be able to tell.
func TestAWriterHasItsEventsAsAReaderReadsThem(t *testing.T) {
	t.Parallel()
	at := external(t)
	writer, reader := at.open(), at.open()
	approver := intent.Principal{Tenant: caller.Tenant, Subject: "approver", Kind: intent.Person, ApproverClient: true, Roles: []string{"Approve"}}
	claim := intent.Claim{ID: "claim"}
	for n, result := range []string{`{"a":"é<"}`, `{"a": 1}`, `{"a":"\u00e9"}`} {
		in := ask(t, writer, fmt.Sprint(n))
		for _, step := range []intents.Step{
			func(in *intent.Intent) (*intent.Event, error) {
				d := intent.Decision{Digest: in.Digest, Verdict: intent.Approve, By: approver, At: time.Now()}
				return in.Decide(d, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
			},
			func(in *intent.Intent) (*intent.Event, error) { return in.Claim(claim, time.Now()) },
			func(in *intent.Intent) (*intent.Event, error) {
				return in.Answer(claim, intent.Outcome{Status: intent.Succeeded, Result: intent.Result{JSON: []byte(result)}}, time.Now())
			},
		} {
			_, err := writer.Intents.Change(t.Context(), in.Ref(), step)
			must(t, err)
		}
	}
	// A monotonic reading would hold a deadline back while the machine sleeps.
	onTheWall := cmp.Comparer(func(a, b time.Time) bool { return a.Equal(b) && a == a.Round(0) && b == b.Round(0) }) //nolint:staticcheck // Only == sees that reading.
	for stored, err := range log.All(t.Context(), reader.Intents.Log, intents.Filter, 1) {
		must(t, err)
		event := func(s *state.State) *intent.Event {
			r, err := s.Intents.Open(t.Context(), s.Intents.Parse(stored))
			must(t, err)
			return r.Event
		}
		if diff := cmp.Diff(event(reader), event(writer), onTheWall, cmpopts.EquateEmpty()); diff != "" {
			t.Error(diff)
		}
	}
}

func TestTooLargeAnEventIsRefusedAsSuch(t *testing.T) {
	t.Parallel()
	at := external(t)
	s := at.open()
	_, err := tryAsk(t.Context(), s, "call", `"`+strings.Repeat("a", int(at.MaxPayload()))+`"`)
	if refusal := intent.AsRefusal(err); refusal == nil || refusal.Code != intent.CodeTooLarge || s.Store.Failure() != nil {
		t.Errorf("got %v, and the store's failure is %v", err, s.Store.Failure())
	}
}

// With more intents than a bookmark can hold, it stops short and the log supplies the rest.
func TestAViewFromABookmarkMissesNothing(t *testing.T) {
	t.Parallel()
	const count = 2100
	ctx, at := t.Context(), external(t)
	before := at.open()
	view := openView(t, before)
	notebook := notes.Open(notes.Options{Intents: before.Intents.Log, Meta: before.Intents.Meta, Logger: quiet})
	all := make([]*intent.Intent, count)
	for i := range all {
		if all[i] = ask(t, before, fmt.Sprint(i)); i%25 == 0 {
			all[i] = withdraw(t, before, all[i])
		}
		if i%50 == 0 {
			notebook.MarkRead(all[i].ID)
		}
	}
	notebook.Close(ctx)
	must(t, view.CatchUp(ctx))
	after := at.open()
	at.limit(store.Meta, 32<<10) // This is too little for a full bookmark.
	must(t, view.SaveBookmark(ctx))
	all[1], all[count-1] = withdraw(t, before, all[1]), withdraw(t, before, all[count-1])

	view = openView(t, after)
	list := func(q intents.Query) (ids []intent.ID) {
		for q.Viewer, q.Status, q.Limit = caller, intent.Pending, 300; ; {
			page, err := view.List(ctx, q, nil)
			must(t, err)
			for _, in := range page.Intents {
				ids = append(ids, in.ID)
			}
			if q.Cursor = page.Next; q.Cursor == "" {
				return ids
			}
		}
	}
	var open []intent.ID
	for i, in := range slices.Backward(all) {
		if in.Status.Open() {
			open = append(open, in.ID)
		} else if unread, err := view.Unread(ctx, in.ID, in.Became().Seq); err != nil || unread == (i%50 == 0) {
			t.Errorf("the outcome of intent %d is unread: %t, %v", i, unread, err)
		}
	}
	if listed := list(intents.Query{}); !slices.Equal(listed, open) {
		t.Errorf("the list has %d intents, and is not the %d open ones, newest first", len(listed), len(open))
	}
	if found := list(intents.Query{Prefix: all[2].ID.Short(), Words: []string{"x2x"}, Match: search.Exact}); !slices.Equal(found, []intent.ID{all[2].ID}) {
		t.Errorf("a search for the oldest found %v", found)
	}
	if diff := cmp.Diff(intent.Census{{Tool: "pay", Status: intent.Pending}: {Count: len(open), Since: all[2].AskedAt}}, view.Census()); diff != "" {
		t.Error(diff)
	}
}

// Identical calls follow one another on a subject, and each takes the place of the one before.
func TestAViewListsWhatIsOpenAsItWasWhenTheListBegan(t *testing.T) {
	t.Parallel()
	ctx, s, random := t.Context(), external(t).open(), rand.New(rand.NewPCG(1, 2))
	view := openView(t, s)
	var open []*intent.Intent
	change := func() {
		name := fmt.Sprint(random.IntN(150))
		if i := slices.IndexFunc(open, func(in *intent.Intent) bool { return in.ID.Key() == keyOf(name) }); i >= 0 {
			withdraw(t, s, open[i])
			open = slices.Delete(open, i, i+1)
		} else {
			open = slices.Insert(open, 0, ask(t, s, name))
		}
		must(t, view.CatchUp(ctx))
	}
	for range 150 {
		change()
	}
	for range 5 {
		var want, listed []intent.ID
		for _, in := range open {
			if want = append(want, in.ID); view.Item(in.Ref()) == nil {
				t.Errorf("the view lacks %s", in.ID)
			}
		}
		for item := range view.All() {
			listed = append(listed, item.ID)
			change()
		}
		if diff := cmp.Diff(want, listed); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestABookmarkSparesReadingWhatHasEnded(t *testing.T) {
	t.Parallel()
	const count = 100
	at := external(t)
	s := at.open()
	for i := range count {
		withdraw(t, s, ask(t, s, fmt.Sprint(i)))
	}
	view := openView(t, s)
	must(t, view.SaveBookmark(t.Context()))
	s = at.open()
	before := at.Stats().InMsgs
	if openView(t, s); at.Stats().InMsgs-before > count {
		t.Errorf("opening the view took %d messages", at.Stats().InMsgs-before)
	}
}

func TestALongCatchUpIsNotRepeatedAfterACrash(t *testing.T) {
	t.Parallel()
	const count = 300
	at := external(t)
	s := at.open()
	for i := range count {
		withdraw(t, s, ask(t, s, fmt.Sprint(i)))
	}
	openView(t, at.open()) // It is not closed, and lives too briefly for a bookmark to be due.
	s = at.open()
	before := at.Stats().InMsgs
	if openView(t, s); at.Stats().InMsgs-before > count {
		t.Errorf("opening the view took %d messages", at.Stats().InMsgs-before)
	}
}

func TestWhatAProcessRemembersOfADecisionAuthorizesNothing(t *testing.T) {
	t.Parallel()
	ctx, at := t.Context(), external(t)
	here, elsewhere := at.open(), at.open()
	approve := func(s *state.State, in *intent.Intent) {
		d := intent.Decision{Intent: in.ID, Signature: []byte{byte(len(in.Decisions))}}
		must(t, s.Decisions.AddApproval(ctx, d))
		in.Decisions = append(in.Decisions, d)
	}
	approved := func() *intent.Intent {
		in := &intent.Intent{ID: intent.NewID(keyOf("")), History: []intent.Step{{}}}
		approve(here, in)
		return in
	}
	spend := func(s *state.State, in *intent.Intent, claim string) (*intent.Spend, error) {
		authority, err := s.Decisions.LikelyAuthority(ctx, in)
		if must(t, err); !authority.Backs(in) {
			t.Fatal("the record does not back the intent")
		}
		return s.Decisions.Spend(ctx, authority, intent.Spend{Claim: claim})
	}

	in := approved()
	approve(elsewhere, in)
	if won, err := spend(here, in, "here"); err != nil || won.Claim != "here" {
		t.Errorf("after a second approval elsewhere: %+v, %v", won, err)
	}

	in = approved()
	_, err := spend(elsewhere, in, "elsewhere")
	must(t, err)
	if won, err := spend(here, in, "here"); err != nil || won.Claim != "elsewhere" {
		t.Errorf("after a spend elsewhere: %+v, %v", won, err)
	}

	in = approved()
	must(t, at.JetStream.DeleteStream(ctx, store.Decisions))
	_, err = at.JetStream.CreateStream(ctx, at.Streams()[0])
	must(t, err)
	if won, err := spend(here, in, "here"); !errors.Is(err, log.ErrDamaged) {
		t.Errorf("after the bucket was lost: %+v, %v", won, err)
	}
}
