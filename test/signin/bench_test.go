//go:build unix

package signin_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkBroker has each person sign a client in, use its token, refresh it and revoke it. Run it with -benchtime 1x.
func BenchmarkBroker(b *testing.B) {
	person := func(n int) claims { return claims{"sub": fmt.Sprint("person-", n), "name": fmt.Sprint("Person ", n)} }
	for _, people := range []int{100, 1000} {
		b.Run(fmt.Sprint(people), func(b *testing.B) {
			s, apps, given := newSite(b), make([]*app, people), make([]tokens, people)
			rig.TimeEach(b, "sign-in", people, func(n int) {
				s.idp.signsIn(person(n))
				apps[n] = s.app(fmt.Sprint("Client ", n))
				given[n] = apps[n].connect()
			})
			rig.TimeEach(b, "request", people, func(n int) { rig.Equal(b, s.status(given[n]), http.StatusOK) })
			rig.TimeEach(b, "refresh", people, func(n int) {
				s.idp.signsIn(person(n))
				given[n] = apps[n].refresh(given[n])
				rig.Equal(b, given[n].Error, "")
			})
			rig.TimeEach(b, "revocation", people, func(n int) {
				rig.Equal(b, apps[n].post("/oauth/revoke", "token", given[n].Refresh).Error, "")
				rig.Equal(b, s.status(given[n]), http.StatusUnauthorized)
			})
		})
	}
}
