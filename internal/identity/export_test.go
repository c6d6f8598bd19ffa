package identity

import (
	"net/url"
	"time"
)

// RefreshEvery shortens the hour between refreshes. Call it before Run.
func (v *Verifier) RefreshEvery(d time.Duration) {
	for _, i := range v.issuers {
		i.source.refreshEvery = d
	}
}

// Permit says whether issuer's keys may be fetched from address, without dialling either.
func Permit(issuer, address string) error {
	p, err := newProvider(issuer)
	if err != nil {
		return err
	}
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	return p.permit(u)
}
