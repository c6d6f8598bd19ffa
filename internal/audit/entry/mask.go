package entry

import (
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
)

// Mask returns a subject as the log writes it: an email address becomes a
// pseudonym. Auth0 names applications ID@clients, which is no address.
func Mask(tenant, subject string) string {
	if !strings.Contains(subject, "@") || strings.HasSuffix(subject, "@clients") {
		return subject
	}
	return "email:" + intent.Hash("nodgate pseudonym v1", tenant, subject)[:24]
}

// Mask replaces the addresses in the entry.
func (e *Entry) Mask() {
	e.Subject, e.Caller, e.Client = Mask(e.Tenant, e.Subject), Mask(e.Tenant, e.Caller), Mask(e.Tenant, e.Client)
}
