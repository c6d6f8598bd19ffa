package inbox

import (
	"net/url"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	reviewPath, decidedPath = "/inbox/review", "/inbox/decided"
	// maxPicks and maxReviewBytes keep a review to what a browser can show whole.
	maxPicks, maxReviewBytes = 100, 4 << 20
)

// A review is the calls that a person has selected. Each button's form lists those that it covers.
type review struct {
	Calls         []viewed
	Approve, Deny []viewed
	// Gone counts those that are no longer on record.
	Gone    int
	Verdict intent.Verdict
	// Draft names the reason that is typed for exactly these calls.
	Draft string
}

func checkPicks(picks []string) error {
	if len(picks) == 0 || len(picks) > maxPicks {
		return intent.Refuse(intent.CodeInvalid, "Select from 1 to %d calls.", maxPicks)
	}
	return nil
}

// picked returns the selected calls as they are now, and the frame of a page that follows them.
func (b *inbox) picked(v *visit, path string) (r review, f frame, err error) {
	picks := slices.Compact(v.Form["pick"])
	if err := checkPicks(picks); err != nil {
		return r, f, err
	}
	calls, err := b.getAll(v, picks)
	r = review{Gone: len(picks) - len(calls), Verdict: intent.Verdict(v.field("verdict")), Draft: version(picks...)}
	var state []string
	for _, in := range calls {
		c := b.view(v, in)
		if r.Calls, state = append(r.Calls, c), append(state, c.state()); c.Open() {
			r.Deny = append(r.Deny, c)
		}
		if c.Approvable() && !c.Terms.StepUp {
			r.Approve = append(r.Approve, c)
		}
	}
	return r, frame{Tab: home, Version: version(state...), Source: withQuery(path, url.Values{"pick": picks}, "verdict", string(r.Verdict))}, err
}

// reviewPage shows every selected call whole, since a list shows none so.
func (b *inbox) reviewPage(v *visit) error {
	r, f, err := b.picked(v, reviewPath)
	if err != nil || v.unchanged(f.Version) {
		return err
	}
	weight := 0
	for _, c := range r.Calls {
		if weight += c.Weight(); weight > maxReviewBytes {
			return intent.Refuse(intent.CodeTooLarge, "These calls are too large to show together. Select fewer, or open them one by one.")
		}
	}
	f.Title, f.OwnAlert = "Review", true
	return show(v, "review", f, r)
}

// decideSeveral casts a vote for each call that the pressed button covered, by the digest that was shown.
// One that is refused does not stop the others.
func (b *inbox) decideSeveral(v *visit) error {
	verdict := v.field("verdict")
	if intent.Verdict(verdict) != intent.Approve && intent.Verdict(verdict) != intent.Deny {
		return intent.Refuse(intent.CodeInvalid, "The verdict must be %q or %q.", intent.Approve, intent.Deny)
	}
	covered := v.PostForm[verdict]
	if err := checkPicks(covered); err != nil {
		return err
	}
	var cast []string
	for _, pick := range covered {
		text, digest, _ := strings.Cut(pick, "/")
		id, ok := intent.ParseID(text)
		if !ok {
			continue
		}
		if _, err := b.cast(v, v.vote(id, intent.Digest(digest))); err != nil && b.refusal(v, err).Code == intent.CodeInvalid && cast == nil {
			return err // The fault is in the form, and would be the same for all.
		}
		cast = append(cast, string(id))
	}
	return v.redirect(withQuery(decidedPath, url.Values{"pick": cast}, "verdict", verdict) + "#main")
}

// decidedPage goes by the record alone, so it says the same after a reload, and no address can make it claim a vote.
func (b *inbox) decidedPage(v *visit) error {
	r, f, err := b.picked(v, decidedPath)
	if err != nil || v.unchanged(f.Version) {
		return err
	}
	f.Title = "Your decisions"
	return show(v, "decided", f, r)
}
