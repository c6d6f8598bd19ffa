package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/internal/store/roster"
)

func BenchmarkPeople(b *testing.B) {
	const count = 100_000
	person := func(n int) intent.Principal {
		return intent.Principal{Tenant: "tenant", Subject: intent.Hash(fmt.Sprint(n))[:36], Name: fmt.Sprint("Person ", n)}
	}
	s := external(b).open()
	opts := roster.Options{Meta: s.Intents.Meta, Chain: s.Keys.Chain, MetaKeys: s.Store.MetaKeys, Logger: quiet}
	writer, reader := roster.New(opts), roster.New(opts)
	go writer.Run(b.Context())
	for n := 1; n <= count; n++ {
		writer.Saw(person(n), fmt.Sprint("person", n, "@example.com"))
		for stored := n%5000 > 0; !stored; {
			time.Sleep(10 * time.Millisecond)
			_, stored, _ = reader.Get(b.Context(), "tenant", person(n).Subject)
		}
	}
	known := person(count)
	b.Run("a request", func(b *testing.B) {
		for b.Loop() {
			writer.Saw(known, "person100000@example.com")
		}
	})
	b.Run("by subject", func(b *testing.B) {
		for b.Loop() {
			_, _, err := reader.Get(b.Context(), "tenant", known.Subject)
			must(b, err)
		}
	})
	b.Run("by name", func(b *testing.B) {
		for b.Loop() {
			search := people.NewSearch(known.Name)
			_, err := reader.Each(b.Context(), "tenant", 0, search.Consider)
			must(b, err)
			if match, err := search.Match(); match.Subject != known.Subject {
				b.Fatal(match, err)
			}
		}
	})
}
