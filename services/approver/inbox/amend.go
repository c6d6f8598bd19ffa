package inbox

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/edits"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// maxEditedBytes is how much of the arguments a form offers. Encoded, that fits in maxFormBytes with room to add.
const maxEditedBytes = 32 << 10

// An edit is one argument that the viewer may change.
type edit struct {
	Name, Value string
	// AsJSON is set unless the argument is a string that a browser's text box gives back unchanged.
	AsJSON bool
	// Absent is set if the call does not have the argument.
	Absent bool
}

// Field is the name of its text box. It is in hexadecimal, since an agent may have chosen the argument's.
func (e edit) Field() string { return "arg-" + hex.EncodeToString([]byte(e.Name)) }

// Rows is how high its text box is.
func (e edit) Rows() int { return min(strings.Count(e.Value, "\n")+1+len(e.Value)/80, 16) }

// A draft is an amendment that has not been sent.
type draft struct {
	viewed
	Edits []edit
	// TooLong names the arguments that could be changed, but not in a form.
	TooLong   []string
	Condition string
	// Changed is the whole new arguments, once they have passed the policy.
	Changed jsontext.Value
	tool    *policy.Tool
}

// draft returns the call's form, filled in with what was sent, if anything was.
func (b *inbox) draft(v *visit) (*draft, error) {
	in, err := b.named(v)
	if err != nil {
		return nil, err
	}
	d := &draft{viewed: b.view(v, in), tool: b.Policy.Current().Tool(in.Tool)}
	switch {
	case in.Status != intent.Pending:
		return nil, tooLate(in)
	case d.Barred != nil:
		return nil, d.Barred
	case d.Halted != nil:
		return nil, d.Halted
	case !d.Amendable() || d.tool == nil || d.tool.Spec.Approval == nil || d.tool.Spec.Approval.Amend == nil:
		return nil, intent.Refuse(intent.CodeInvalid, "This call cannot be changed.")
	}
	d.Condition = d.tool.Spec.Approval.Amend.When
	given, room := edits.Members(in.Arguments), maxEditedBytes
	for _, name := range d.names(given) {
		value := given[name]
		e := edit{Name: name, Value: edits.Text(value), Absent: value == nil}
		if e.Absent {
			e.AsJSON = edits.Text(edits.Members(d.declared()[name])["type"]) != "string"
		} else if e.AsJSON = value.Kind() != '"' || strings.Contains(e.Value, "\r") || inert.Deceives(e.Value); e.AsJSON {
			e.Value = inert.JSON(value)
		}
		if room -= len(e.Field()) + len(e.Value) + strings.Count(e.Value, "\n"); room < 0 {
			d.TooLong = append(d.TooLong, name)
			continue
		}
		if v.PostForm.Has(e.Field()) {
			e.Value = strings.ReplaceAll(v.PostForm.Get(e.Field()), "\r\n", "\n")
		}
		d.Edits = append(d.Edits, e)
	}
	return d, nil
}

// declared returns the schema of each argument that the tool has one for.
func (d *draft) declared() edits.Object {
	return edits.Members(edits.Members(d.tool.Schema.JSON())["properties"])
}

// names returns the arguments in which something may be changed, shortest first.
func (d *draft) names(given edits.Object) (names []string) {
	for _, path := range d.Terms.Amendable {
		if name, _, _ := strings.Cut(path, "."); name != "*" {
			names = append(names, name)
		} else {
			names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(given)), maps.Keys(d.declared()))
		}
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(len(given[a])/edits.LongText, len(given[b])/edits.LongText), cmp.Compare(a, b))
	})
	return slices.Compact(names)
}

// apply sets Changed, or says why the edits cannot be made.
func (d *draft) apply() error {
	given := edits.Members(d.Arguments)
	for _, e := range d.Edits {
		value := jsontext.Value(strings.TrimSpace(e.Value))
		var err error
		switch {
		case len(value) == 0 && (e.AsJSON || e.Absent):
			delete(given, e.Name)
		case !e.AsJSON:
			given[e.Name], err = json.Marshal(e.Value)
		default:
			err = value.Compact()
			given[e.Name] = value
		}
		if err != nil {
			return intent.Refuse(intent.CodeInvalid, "The value of %.100s cannot be read. Write a number plainly, as in 1250.5, and put text in double quotes.", e.Name)
		}
	}
	whole, err := json.Marshal(given)
	if err != nil {
		return err
	}
	call, err := d.tool.Amend(d.Intent, whole)
	if err == nil {
		d.Changed = call.Arguments
	}
	return err
}

// amendPage shows the form, or after its press the change that it makes. It sends nothing.
func (b *inbox) amendPage(v *visit) error {
	d, err := b.draft(v)
	if refusal := intent.AsRefusal(err); refusal != nil {
		v.alert = cmp.Or(v.alert, refusal)
		return b.intentPage(v)
	} else if err != nil {
		return err
	}
	if v.PostForm.Has("preview") {
		if err := d.apply(); err != nil {
			if v.alert = intent.AsRefusal(err); v.alert == nil {
				return err
			}
		}
	}
	return show(v, "amend", frame{Title: "Change " + d.Tool, Source: pathOf(d.ID) + "/amend"}, d)
}

// amend takes no step-up. If the changed call does, it waits for that on its own page, where the proof is bound to it.
func (b *inbox) amend(v *visit) error {
	d, err := b.draft(v)
	if err == nil {
		err = d.apply()
	}
	if err != nil {
		return err
	}
	vote := v.vote(d.ID, intent.Digest(v.field("digest")))
	vote.Verdict, vote.Arguments = intent.Amend, d.Changed
	in, err := b.cast(v, vote)
	if err != nil {
		return err
	}
	next := in.Amendment().Successor
	if _, err := b.get(v, string(next)); err != nil {
		next = in.ID // Other rules may hold for the changed call, and give the viewer no part in it.
	}
	return v.redirect(pathOf(next) + atDecision)
}
