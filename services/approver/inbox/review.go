package inbox

import (
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
)

// maxReviewBytes keeps a review to what a browser can show whole.
const maxReviewBytes = 4 << 20

// A pick is a call that the person selected, by the digest that they were shown.
type pick struct {
	id     intent.ID
	digest intent.Digest
}

func (v *visit) picks() (picks []pick, err error) {
	values := v.Form["pick"]
	if len(values) == 0 || len(values) > pageSize {
		return nil, intent.Refuse(intent.CodeInvalid, "Select from 1 to %d calls.", pageSize)
	}
	for _, value := range values {
		text, digest, _ := strings.Cut(value, "/")
		id, ok := intent.ParseID(text)
		if !ok {
			return nil, intent.ErrNotFound
		}
		if p := (pick{id, intent.Digest(digest)}); !slices.Contains(picks, p) {
			picks = append(picks, p)
		}
	}
	return picks, nil
}

// reviewPage shows every selected call whole, since a list shows none so.
func (b *inbox) reviewPage(v *visit) error {
	picks, err := v.picks()
	if err != nil {
		return err
	}
	var review struct {
		Intents []*intent.Intent
		// Gone have ended, or been voted on, since they were selected. Plain need no step-up.
		Gone, Plain int
	}
	weight := 0
	for _, p := range picks {
		in, err := b.Approver.Get(v.Context(), v.Person, p.id)
		if err != nil {
			return err
		}
		if !in.Awaits(v.Person) || in.Digest != p.digest {
			review.Gone++
			continue
		}
		if weight += in.Weight(); weight > maxReviewBytes {
			return intent.Refuse(intent.CodeTooLarge, "These calls are too large to show together. Select fewer, or open them one by one.")
		}
		if review.Intents = append(review.Intents, in); !in.Terms.StepUp {
			review.Plain++
		}
	}
	return show(v, "review", frame{Title: "Review", Tab: home}, review)
}

// A ruling is what came of one vote among several.
type ruling struct {
	ID      intent.ID
	Intent  *intent.Intent
	Refusal *intent.Refusal
}

// decideSeveral casts a vote for each pick. One that is refused does not stop the others.
func (b *inbox) decideSeveral(v *visit) error {
	picks, err := v.picks()
	if err != nil {
		return err
	}
	var rulings []ruling
	for _, p := range picks {
		r := ruling{ID: p.id}
		if r.Intent, err = b.Approver.Decide(v.Context(), v.vote(p.id, p.digest)); err != nil {
			if r.Refusal = b.refusal(v, err); r.Refusal.Code == intent.CodeInvalid && rulings == nil {
				return err // The fault is in the form, and would be the same for all.
			}
			r.Intent, _ = b.Approver.Get(v.Context(), v.Person, p.id) // Without it, the page shows the ID.
		}
		rulings = append(rulings, r)
	}
	return show(v, "decided", frame{Title: "Your decisions", Tab: home}, struct {
		Verdict string
		Rulings []ruling
	}{v.field("verdict"), rulings})
}
