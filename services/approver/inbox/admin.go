package inbox

import (
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

const adminPath = "/inbox/admin"

func (b *inbox) adminPage(v *visit) error { return b.showAdmin(v, nil) }

// showAdmin says whom a halt was for, if one was just made for somebody.
func (b *inbox) showAdmin(v *visit, halted *people.Match) error {
	halts, err := b.Approver.Halts(v.Context(), v.Person)
	if err != nil {
		return err
	}
	unknown, err := b.list(v, intents.Query{Status: intent.Unknown})
	if err != nil {
		return err
	}
	return show(v, "admin", frame{Title: "Admin", Tab: adminPath}, struct {
		Halts   []control.Halt
		Unknown listing
		Tools   []*policy.Tool
		Halted  *people.Match
	}{halts, unknown, b.Policy.Current().Tools(), halted})
}

func (b *inbox) halt(v *visit) error {
	halt, effect, err := b.Approver.Halt(v.Context(), v.Person, v.field("tool"), v.field("subject"), v.field("reason"))
	if err == nil && halt.Subject != "" {
		return b.showAdmin(v, &effect.Whom)
	}
	return v.done(err, adminPath+"?done=halted")
}

func (b *inbox) resume(v *visit) error {
	return v.done(b.Approver.Resume(v.Context(), v.Person, v.PathValue("id")), adminPath+"?done=resumed")
}

func (b *inbox) vouch(v *visit) error {
	whom, err := b.Approver.Whom(v.Context(), v.Person, v.field("for"))
	if err != nil {
		return err
	}
	by, err := b.Approver.WithAlias(v.Context(), v.Person)
	if err != nil {
		return err
	}
	code, err := b.StepUp.Vouch(by, whom.Subject)
	if err != nil {
		return b.Approver.Audited(v.Person, err)
	}
	return show(v, "code", frame{Title: "Enrolment code", Tab: adminPath, Bare: true}, struct {
		Subject, Code string
		Expires       time.Time
	}{whom.Subject, code, time.Now().Add(stepup.CodeLife)})
}
