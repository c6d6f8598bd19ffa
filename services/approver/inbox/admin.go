package inbox

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

const adminPath = "/inbox/admin"

type adminDetail struct {
	Halts            []control.Halt
	Running, Unknown listing
	Tools            []*policy.Tool
	Observed         []string
	// Made is the halt that the viewer has just made, as long as it is in force. Whom is set if that is for somebody.
	Made *control.Halt
	Whom *people.Match
}

func (b *inbox) adminPage(v *visit) (err error) {
	d := adminDetail{Tools: b.Policy.Current().Tools(), Observed: b.observed(v)}
	if d.Halts, err = b.Approver.Halts(v.Context(), v.Person); err != nil {
		return err
	}
	if d.Running, err = b.list(v, intents.Query{Status: intent.Running}); err != nil {
		return err
	}
	if d.Unknown, err = b.list(v, intents.Query{Status: intent.Unknown}); err != nil {
		return err
	}
	state := []string{fmt.Sprint(d.Halts, d.Observed)}
	for _, c := range slices.Concat(d.Running.Intents, d.Unknown.Intents) {
		state = append(state, c.state())
	}
	f := frame{Title: "Admin", Tab: adminPath, Version: version(state...), Source: withQuery(adminPath, nil, "halted", v.field("halted"))}
	if v.unchanged(f.Version) {
		return nil
	}
	if i := slices.IndexFunc(d.Halts, func(h control.Halt) bool { return h.ID == v.field("halted") }); i >= 0 {
		d.Made = &d.Halts[i]
		if d.Whom, err = b.whom(v, d.Made.Subject); err != nil && intent.AsRefusal(err) == nil {
			return err
		}
	}
	return show(v, "admin", f, d)
}

// whom is nil for everybody.
func (b *inbox) whom(v *visit, subject string) (*people.Match, error) {
	if subject == "" {
		return nil, nil
	}
	match, err := b.Approver.Whom(v.Context(), v.Person, subject)
	if err != nil {
		return nil, err
	}
	return &match, nil
}

// confirmHalt says what a halt would stop, and halts nothing.
func (b *inbox) confirmHalt(v *visit) error {
	if _, err := b.Approver.Halts(v.Context(), v.Person); err != nil {
		return err
	}
	whom, err := b.whom(v, v.field("subject"))
	if err != nil {
		return err
	}
	return show(v, "halt", frame{Title: "Halt calls", Tab: adminPath, Source: adminPath, Bare: true}, struct {
		Tool, Reason string
		Whom         *people.Match
	}{v.field("tool"), v.field("reason"), whom})
}

func (b *inbox) halt(v *visit) error {
	halt, err := b.Approver.Halt(v.Context(), v.Person, api.HaltRequest{Tool: v.field("tool"), Subject: v.field("subject"), Reason: v.field("reason")})
	return v.done(err, withQuery(adminPath, nil, "halted", halt.ID))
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
	return show(v, "code", frame{Title: "Enrolment code", Tab: adminPath, Source: adminPath, Bare: true}, struct {
		Subject, Code string
		Expires       time.Time
	}{whom.Subject, code, time.Now().Add(stepup.CodeLife)})
}
