package reports

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/internal/search"
)

const cachedDirectories = 64

// A Directory names a tenant's subjects as the log writes them. It reads the roster once, and then only what was added.
type Directory struct {
	tenant string

	mu       sync.RWMutex
	position uint64
	logged   map[string]people.Person
}

// Directory returns that of an auditor's tenant.
func (r *Reporter) Directory(ctx context.Context, viewer intent.Principal) (_ *Directory, err error) {
	if err := r.Admit(viewer); err != nil {
		return nil, err
	}
	d, known := r.directories.Get(viewer.Tenant)
	if !known {
		d = &Directory{tenant: viewer.Tenant, logged: map[string]people.Person{}}
		r.directories.Add(d.tenant, d)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.position, err = r.opts.People.Each(ctx, d.tenant, d.position, func(seen people.Person) {
		for _, subject := range seen.Principal().Subjects() {
			subject = entry.Mask(d.tenant, subject)
			d.logged[subject], _ = d.logged[subject].With(seen)
		}
	})
	return d, err
}

// Name returns what to call a subject of the log: the name that it was last seen with, or the address behind a pseudonym, or itself.
func (d *Directory) Name(subject string) string {
	d.mu.RLock()
	defer d.mu.RUnlock()
	p := d.logged[subject]
	return cmp.Or(p.Name(), p.Subject, subject)
}

// find returns whom a text means: a subject, or else a whole name or address, or else whole words of one person's name.
// A subject comes first, so that nobody can hide another's entries by the name that they choose.
func (d *Directory) find(text string) (people.Match, error) {
	if err := people.CheckSubject(text); err != nil {
		return people.Match{}, err
	}
	text = identity.CanonicalID(text)
	d.mu.RLock()
	defer d.mu.RUnlock()
	if p, found := d.logged[entry.Mask(d.tenant, text)]; found {
		return people.Match{Person: p}, nil
	}
	whole, words, partly := people.NewSearch(text), strings.Fields(strings.ToLower(text)), map[string]people.Person{}
	for _, p := range d.logged {
		if whole.Consider(p); search.Find(words, p.Name()) == search.Exact {
			partly[p.Subject] = p
		}
	}
	match, err := whole.Match()
	if match.Unseen && len(partly) == 1 {
		return people.Match{Person: slices.Collect(maps.Values(partly))[0]}, nil
	}
	return match, err
}

// Resolve puts the subjects of the person whom a filter names in its place. It returns nil if the filter names nobody.
func (d *Directory) Resolve(f *entry.Filter) (*api.Meant, error) {
	if f.Principal == "" {
		return nil, nil
	}
	match, err := d.find(f.Principal)
	if err != nil {
		return nil, err
	}
	f.Principal, f.Alias = match.Subject, match.Alias
	meant := &api.Meant{Subject: match.Subject, Alias: match.Alias, Name: match.Name(), Unseen: match.Unseen}
	for _, p := range match.Near {
		meant.Near = append(meant.Near, api.Meant{Subject: p.Subject, Name: p.Name()})
	}
	return meant, nil
}
