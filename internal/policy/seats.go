package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/identity"
)

// Seats returns the places of the issuers' people.
func (p *Policy) Seats() []identity.Seat {
	seats, _ := identity.Seats(p.cfg.Issuers) // The verifier reports it.
	return seats
}

// CheckSeats refuses to move people to another tenant or subject, where they would leave their controls behind.
// stored is the earlier Seats in JSON, at a revision of the store. To go on when those cannot be read is a lapse like any other.
func (p *Policy) CheckSeats(stored []byte, revision uint64, stakes Stakes) error {
	var before []identity.Seat
	if json.Unmarshal(stored, &before) != nil {
		return p.refuse([]lapse{{
			name:  lapseName("tenants", settings(revision)),
			cause: "the record of the earlier issuers cannot be read, so a change that frees spending, keys or halts would go unnoticed",
			fix:   "check that no issuer has changed its name, tenant or subjects since the last start",
		}})
	}
	now := p.Seats()
	var lapses []lapse
	for _, old := range before {
		if l, moves := moved(old, before, now); moves && (stakes.Reserved || stakes.Directed[old.Tenant]) {
			lapses = append(lapses, l)
		}
	}
	return p.refuse(lapses)
}

// origin is what a seat's tokens say of where they are from.
func origin(s identity.Seat) string { return cmp.Or(s.TID, s.Issuer) }

func moved(old identity.Seat, before, now []identity.Seat) (_ lapse, moves bool) {
	const without = "without its halts, revocations, spending and business keys"
	i := slices.IndexFunc(now, func(s identity.Seat) bool { return s.Issuer == old.Issuer && s.TID == old.TID })
	if i < 0 {
		i = slices.IndexFunc(now, func(s identity.Seat) bool { return origin(s) == origin(old) })
	}
	if i >= 0 {
		s := now[i]
		l := lapse{name: lapseName("issuer", origin(old), old.Tenant, old.Prefix, old.SubjectClaim, s.Tenant, s.Prefix, s.SubjectClaim)}
		if s.Tenant != old.Tenant {
			l.cause = fmt.Sprintf("%s would move to the tenant %s from %s, %s", s.Issuer, s.Tenant, old.Tenant, without)
			l.fix = fmt.Sprintf("to keep those, give the issuers that belong together tenant: %q", old.Tenant)
		} else {
			l.cause = fmt.Sprintf("the callers of %s would get other subjects, each %s", s.Issuer, without)
			l.fix = "put back subject_claim, same_people_as and the issuer that has approver_clients"
		}
		return l, s.Tenant != old.Tenant || s.Prefix != old.Prefix || s.SubjectClaim != old.SubjectClaim
	}
	// The issuer has left the file. That frees nothing, unless its people are back under another.
	known := func(s identity.Seat) bool {
		return slices.ContainsFunc(before, func(other identity.Seat) bool { return origin(other) == origin(s) })
	}
	stays := slices.ContainsFunc(now, func(s identity.Seat) bool { return known(s) && s.Tenant == old.Tenant && s.Prefix == old.Prefix })
	if i = slices.IndexFunc(now, func(s identity.Seat) bool { return !known(s) }); i < 0 || stays {
		return lapse{}, false
	}
	l := lapse{name: lapseName("tenant", old.Tenant, now[i].Tenant), fix: "if these are the same people, put the issuer back as it was"}
	if l.cause = fmt.Sprintf("the tenant %s seems to take the place of %s, %s", now[i].Tenant, old.Tenant, without); now[i].Tenant == old.Tenant {
		l.name = lapseName("issuer", origin(old), origin(now[i]))
		l.cause = fmt.Sprintf("%s seems to take the place of %s, and halts, revocations and spending follow a caller only if its subject stays the same", now[i].Issuer, origin(old))
	}
	return l, true
}
