package watch

import (
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/revise"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

// A dialog is a question about one call. It outlasts that call, so that the rest of an answer is not taken for keys.
type dialog struct {
	question, keys string
	// submit is set if the answer is a line of text, which is typed under the call.
	submit func(text string) Action
	text   string
	// Otherwise body takes the call's place, y does yes, and other may know more keys.
	body  []line
	yes   Action
	other func(key string)
}

func (q *Queue) ask(question, keys string, submit func(string) Action) {
	q.dialog = &dialog{question: question, keys: keys + "  Esc back", submit: submit}
}

func (q *Queue) confirm(m api.Matter, question string, body []line, yes Action) {
	yes.On = m
	q.open(&dialog{question: question, keys: "y yes  n no", body: body, yes: yes})
}

// Paste takes pasted text, which is never a key.
func (q *Queue) Paste(text string) {
	if d := q.dialog; d != nil && d.submit != nil {
		d.text += strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
	}
}

// typed takes several keys at once too, as they come from a fast typist over a slow line.
func (q *Queue) typed(keys string) Action {
	d := q.dialog
	for i, key := range keys {
		switch {
		case key == '\r' || key == '\n':
			q.dialog = nil
			return d.submit(strings.TrimSpace(d.text))
		case key == '\x1b':
			if i == len(keys)-1 {
				q.dialog = nil
			}
			return Action{} // The rest is an arrow or a function key.
		case key == '\x7f' || key == '\b':
			_, size := utf8.DecodeLastRuneInString(d.text)
			d.text = d.text[:len(d.text)-size]
		case key == '\x15': // Ctrl-U
			d.text = ""
		case !unicode.IsControl(key):
			d.text += string(key)
		}
	}
	return Action{}
}

func (q *Queue) answer(key string, at time.Time) Action {
	switch d := q.dialog; {
	case key == "y" && q.settled(at):
		q.open(nil)
		return d.yes
	case key == "n" || key == "q" || key == "\x1b":
		q.Say("")
		q.open(nil)
	case d.other != nil:
		d.other(key)
	}
	return Action{}
}

func (q *Queue) amend(m api.Matter) {
	if err := revise.Allowed(m); err != nil {
		q.Say("Nothing was changed: " + err.Error() + ".")
		return
	}
	q.Say("You may change " + view.Amendable(m.Intent) + ".")
	q.ask("FIELD=VALUE", "Enter see the change, or without one open your editor", func(assignment string) Action {
		if assignment == "" && q.draft != nil {
			return Action{On: m, Edit: q.draft}
		} else if assignment == "" {
			return Action{On: m, Edit: revise.Draft(m.Arguments)}
		}
		if arguments, err := revise.Set(m.Arguments, assignment); err != nil {
			q.Say(err.Error())
		} else {
			q.Edited(m, revise.Draft(arguments))
		}
		return Action{}
	})
}

// Edited shows how a draft differs from the call, and asks. The draft is kept, so that a mistake or a refusal loses no work.
func (q *Queue) Edited(m api.Matter, draft []byte) {
	q.draft = draft
	arguments, changes, err := revise.Finish(m.Intent, draft)
	if err != nil {
		q.Say("Not sent: " + err.Error() + ". Press e, then Enter, to edit again.")
		return
	}
	var body []line
	for text := range strings.Lines(view.Amendment(changes)) {
		l := line{style: strong, text: strings.TrimSuffix(text, "\n")}
		if style, ok := map[byte]style{'-': red, '+': green, ' ': plain}[text[0]]; ok {
			l = line{style, l.text[:2], l.text[2:]}
		}
		body = append(body, l)
	}
	q.Say("")
	q.confirm(m, "Approve "+view.Title(m.Intent)+" with these changes?", body, Action{Vote: client.Vote{Verdict: intent.Amend, Arguments: arguments}})
}

func (q *Queue) leaveOut(m api.Matter) {
	if m.Plan == nil {
		q.Say("Only a plan has steps to leave out.")
		return
	}
	q.ask("Steps to leave out, such as 2,5-7", "Enter mark them, or without any keep all", func(numbers string) Action {
		leaving, err := revise.Steps(*m.Plan, numbers)
		if err != nil {
			q.Say("Nothing was marked: " + err.Error() + ".")
		} else if q.current != nil {
			q.leaving = leaving
			q.open(nil)
			q.Say("Nothing is sent until you press a, which approves the other steps.")
		}
		return Action{}
	})
}
