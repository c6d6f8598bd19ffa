// Package catalog is what upstream MCP servers say about their tools, now and
// when they were first seen. It does no I/O.
package catalog

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
)

// Tools holds definitions, as an upstream wrote them, by the upstream's own names.
type Tools map[string]jsontext.Value

// Hash identifies a definition, whatever the order of its keys.
func Hash(definition jsontext.Value) string {
	sorted := definition.Clone()
	if sorted.Format(jsontext.ReorderRawObjects(true)) != nil {
		return ""
	}
	return intent.Hash("tool definition", string(sorted))[:32]
}

// A Listing is the result of one attempt to list an upstream's tools.
type Listing struct {
	// Identity is that of the backend's configuration.
	Identity string `json:"identity"`
	Tools    Tools  `json:"tools"`
	// Introduction is the definition of an [Introduction].
	Introduction jsontext.Value `json:"introduction,omitzero"`
	// Problem is set if the attempt failed, in words that hold nothing from the upstream.
	Problem string `json:"problem,omitempty"`
	// Partial is set for what one caller was shown, which says nothing of the tools that it lacks.
	Partial bool `json:"-"`
}

// An Entry is what is stored about one upstream. Values are shared and never modified.
type Entry struct {
	// Listing keeps the last known tools while there is a problem.
	Listing `json:"latest"`
	// First is the first listing that succeeded, and nil until then. It never changes.
	First Tools `json:"first,omitzero"`
	// FirstIntroduction is likewise. In an entry from before introductions were kept, it comes with the next listing.
	FirstIntroduction jsontext.Value `json:"first_introduction,omitzero"`
	// Reported holds the hashes of the latest changes, so that each is audited once.
	Reported []string `json:"reported,omitempty"`
}

// A Catalog holds the entries by backend name.
type Catalog map[string]Entry

// SameTools reports whether the two have the same tools.
func (c Catalog) SameTools(other Catalog) bool {
	return maps.EqualFunc(c, other, func(a, b Entry) bool {
		return a.Identity == b.Identity && len(a.First) == len(b.First) &&
			maps.EqualFunc(a.Tools, b.Tools, func(a, b jsontext.Value) bool { return bytes.Equal(a, b) })
	})
}

// A Sighting is a definition that has not been seen before.
type Sighting struct {
	Tool, Hash string
	// Pinned is set for one of the first listing, which needs no review.
	Pinned bool
}

const maxReported = 2000

// Record returns the entry after a listing, and what was new in it. changed is false if there is nothing to store.
func (e Entry) Record(listing Listing) (next Entry, sightings []Sighting, changed bool) {
	if listing.Partial && listing.Identity == e.Identity {
		all := Tools{}
		maps.Copy(all, e.Tools)
		maps.Copy(all, listing.Tools)
		if listing.Tools = all; listing.Introduction == nil {
			listing.Introduction = e.Introduction
		}
	}
	next = Entry{Listing: listing, First: e.First, FirstIntroduction: e.FirstIntroduction, Reported: slices.Clip(e.Reported)}
	changed = listing.Identity != e.Identity || listing.Problem != e.Problem
	if listing.Problem != "" {
		if listing.Identity == e.Identity {
			next.Tools, next.Introduction = e.Tools, e.Introduction
		}
		return next, nil, changed
	}
	if e.First == nil {
		next.First, changed = Tools{}, true
		maps.Copy(next.First, listing.Tools)
	}
	if e.FirstIntroduction == nil {
		next.FirstIntroduction = listing.Introduction
	}
	for _, name := range append(slices.Sorted(maps.Keys(listing.Tools)), Instructions) {
		first, last := e.definitions(name)
		pinned, now := next.definitions(name)
		hash := Hash(now)
		if hash == Hash(last) {
			continue
		}
		if changed = true; first == nil && pinned != nil {
			sightings = append(sightings, Sighting{Tool: name, Hash: hash, Pinned: true})
		} else if (hash != Hash(first) || last != nil) && !slices.Contains(e.Reported, hash) {
			sightings, next.Reported = append(sightings, Sighting{Tool: name, Hash: hash}), append(next.Reported, hash)
		}
	}
	next.Reported = next.Reported[max(0, len(next.Reported)-maxReported):]
	return next, sightings, changed || len(listing.Tools) != len(e.Tools)
}

// definitions returns the first and the latest under a name. Either can be nil.
func (e Entry) definitions(name string) (first, latest jsontext.Value) {
	if name == Instructions {
		return e.FirstIntroduction, e.Introduction
	}
	return e.First[name], e.Tools[name]
}

// A Pin is one definition of an upstream's tool.
type Pin struct {
	Backend string `json:"backend"`
	// Tool is the upstream's own name for it.
	Tool       string         `json:"tool"`
	Hash       string         `json:"hash"`
	Definition jsontext.Value `json:"definition"`
}

// Key names the tool among those of every upstream.
func (p Pin) Key() string { return p.Backend + "/" + p.Tool }

// An Offer is a tool as its upstream defines it now.
type Offer struct {
	Pin
	// First is zero for a tool that came after the first listing.
	First Pin
}

// Offer returns the upstream's tool with the name, or its [Instructions], or nil.
func (e Entry) Offer(backend, tool string) *Offer {
	pin := func(definition jsontext.Value) Pin {
		if definition == nil {
			return Pin{}
		}
		return Pin{Backend: backend, Tool: tool, Hash: Hash(definition), Definition: definition}
	}
	first, latest := e.definitions(tool)
	if latest == nil {
		return nil
	}
	return &Offer{Pin: pin(latest), First: pin(first)}
}

// Accepted holds, by key, the definitions that a tenant's administrators accepted last.
type Accepted map[string]Pin

// With returns a copy that has the pin too.
func (a Accepted) With(pin Pin) Accepted {
	next := Accepted{}
	maps.Copy(next, a)
	next[pin.Key()] = pin
	return next
}

// Trusted returns the one definition of the tool that the tenant may use. It is zero if there is none.
func (a Accepted) Trusted(o *Offer) Pin {
	if pin, ok := a[o.Key()]; ok {
		return pin
	}
	return o.First
}

// Withholds reports whether the offer awaits the tenant's review.
func (a Accepted) Withholds(o *Offer) bool { return a.Trusted(o).Hash != o.Hash }
