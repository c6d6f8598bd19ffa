package identity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Seat is the place of an issuer's people in a tenant. An issuer has one for each of its tenants, or else just one.
type Seat struct {
	Issuer string `json:"issuer"`
	// TID is the tid claim of its tokens, if the issuer lists tenants.
	TID    string `json:"tid,omitempty"`
	Tenant string `json:"tenant"`
	// Prefix is set unless the issuer is of the directory that decides in the tenant. It keeps its subjects apart.
	Prefix       string `json:"prefix,omitempty"`
	SubjectClaim string `json:"subject_claim,omitempty"`

	// directory is shared by the issuers of a tenant whose subjects are the same people.
	directory string
	// rank is highest for the directory that keeps its subjects as they are.
	rank int
}

const (
	joins = iota
	namesTheTenant
	decides
)

// Seats places the issuers in their tenants. Even after an error, each has its seats.
func Seats(issuers []endpoint.Issuer) (seats []Seat, err error) {
	for _, issuer := range issuers {
		own, problem := seatsOf(issuer, issuers)
		if problem != nil {
			err = errors.Join(err, fmt.Errorf("issuer %s: %w", issuer.Issuer, problem))
		}
		seats = append(seats, own...)
	}
	home := map[string]Seat{}
	for _, s := range seats {
		switch other, taken := home[s.Tenant]; {
		case !taken || s.rank > other.rank:
			home[s.Tenant] = s
		case s.rank == decides && s.directory != other.directory:
			err = errors.Join(err, fmt.Errorf("%s and %s both have approver_clients or sign_in in tenant %s, so one person could approve as two; "+
				"remove those from one, or give it same_people_as if a person has the same subject in both", other.Issuer, s.Issuer, s.Tenant))
		}
	}
	for i, s := range seats {
		if s.directory != home[s.Tenant].directory {
			seats[i].Prefix = s.directory + "#"
		}
	}
	return seats, err
}

func seatsOf(issuer endpoint.Issuer, all []endpoint.Issuer) (seats []Seat, err error) {
	seat := Seat{Issuer: issuer.Issuer, Tenant: cmp.Or(CanonicalID(issuer.Tenant), issuer.Issuer), SubjectClaim: issuer.SubjectClaim, directory: issuer.Issuer}
	if len(issuer.ApproverClients) > 0 {
		seat.rank = decides
	} else if issuer.Tenant == "" {
		seat.rank = namesTheTenant
	}
	for _, tid := range issuer.Tenants {
		seat.TID = CanonicalID(tid)
		seat.Tenant, seat.directory = seat.TID, seat.TID
		seats = append(seats, seat)
	}
	if seats != nil {
		return seats, nil
	}
	if issuer.SamePeopleAs != "" {
		i := slices.IndexFunc(all, func(other endpoint.Issuer) bool { return other.Issuer == issuer.SamePeopleAs })
		if i < 0 || all[i].SamePeopleAs != "" || len(all[i].Tenants) > 1 {
			return []Seat{seat}, errors.New("same_people_as has to name another issuer exactly, which has one tenant and no same_people_as itself")
		}
		theirs, _ := seatsOf(all[i], all) // Only same_people_as fails.
		if issuer.Tenant != "" && seat.Tenant != theirs[0].Tenant {
			err = errors.New("its tenant is not that of the issuer in same_people_as; remove one of the two keys")
		}
		seat.Tenant, seat.directory = theirs[0].Tenant, theirs[0].directory
	}
	return []Seat{seat}, err
}

// IsOperator reports whether the file names p as one who may halt every tenant.
func (v *Verifier) IsOperator(p intent.Principal) bool {
	for _, i := range v.issuers {
		for _, seat := range i.seats {
			named := func(subject string) bool { return p.Named(seat.Prefix + i.spell(subject)) }
			if seat.Issuer == i.Issuer.Issuer && seat.Tenant == p.Tenant && slices.ContainsFunc(i.Operators, named) {
				return true
			}
		}
	}
	return false
}

// Tenant returns the one that a setting names, or the only one that there is.
func Tenant(issuers []endpoint.Issuer, named string) (string, error) {
	var tenants []string
	seats, _ := Seats(issuers) // NewVerifier reports it.
	for _, seat := range seats {
		tenants = union(tenants, []string{seat.Tenant})
	}
	switch named = CanonicalID(named); {
	case slices.Contains(tenants, named):
		return named, nil
	case named != "":
		return "", errors.New("is not a tenant of any issuer; give an issuer's tenant or one of its tenants, or the issuer itself if it has neither")
	case len(tenants) != 1:
		return "", errors.New("is missing, and the issuers have several tenants; name the one whose requests go here")
	}
	return tenants[0], nil
}
