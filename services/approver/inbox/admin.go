package inbox

import (
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

const adminPath = "/inbox/admin"

func (b *inbox) adminPage(v *visit) error {
	halts, err := b.Approver.Halts(v.Context(), v.Person)
	if err != nil {
		return err
	}
	unknown, err := b.list(v, store.Query{Status: intent.Unknown})
	if err != nil {
		return err
	}
	return show(v, "admin", frame{Title: "Admin", Tab: adminPath}, struct {
		Halts   []control.Halt
		Unknown listing
		Tools   []*policy.Tool
	}{halts, unknown, b.Policy.Current().Tools()})
}

func (b *inbox) halt(v *visit) error {
	_, _, err := b.Approver.Halt(v.Context(), v.Person, v.field("tool"), identity.CanonicalID(v.field("subject")), v.field("reason"))
	return v.done(err, adminPath, "halted")
}

func (b *inbox) resume(v *visit) error {
	return v.done(b.Approver.Resume(v.Context(), v.Person, v.PathValue("id")), adminPath, "resumed")
}

func (b *inbox) vouch(v *visit) error {
	subject := identity.CanonicalID(v.field("for"))
	code, err := b.StepUp.Vouch(v.Person, subject)
	if err != nil {
		return b.Approver.Audited(v.Person, err)
	}
	return show(v, "code", frame{Title: "Enrolment code", Tab: adminPath, Bare: true}, struct {
		Subject, Code string
		Expires       time.Time
	}{subject, code, time.Now().Add(stepup.CodeLife)})
}
