package proof

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
)

const (
	receiptKind = "nodgate receipt v1"
	// MaxReceipt is the size of the largest receipt, with evidence, that is read.
	MaxReceipt = 64 << 20
)

// A Receipt proves what the log says about one intent.
type Receipt struct {
	Intent intent.ID `json:"receipt"`
	// Logs has one element, unless the intent outlived a restore.
	Logs []Excerpt `json:"logs"`
	// Opening lets arguments be tested against the entries' digest.
	Opening  intent.Opening `json:"opening"`
	Evidence *Evidence      `json:"evidence,omitzero"`
	// Seal signs all the rest, so that nothing can be left out.
	Seal string `json:"seal,omitempty"`
}

// An Excerpt is some entries of one origin.
type Excerpt struct {
	Checkpoint string      `json:"checkpoint"`
	Entries    []Inclusion `json:"entries"`
}

// An Inclusion is an entry and its path to the root.
type Inclusion struct {
	Entry jsontext.Value   `json:"entry"`
	Proof tlog.RecordProof `json:"proof"`
}

// Evidence is what the log leaves out. All but Policy is absent once they are no longer retained.
type Evidence struct {
	Call      *Call      `json:"call,omitzero"`
	Approvers []Approver `json:"approvers,omitempty"`
	Findings  []Finding  `json:"findings,omitempty"`
	// Policy is the text of the tool's policy, at the version that the entries name.
	Policy string `json:"policy,omitempty"`
}

// A Call is everything that a digest binds.
type Call struct {
	intent.Call
	Summary string            `json:"summary,omitempty"`
	Salt    string            `json:"salt"`
	Amends  *intent.Amendment `json:"amends,omitzero"`
	Place   *intent.Place     `json:"place,omitzero"`
}

// Digest returns the digest that the call has as that intent.
func (c *Call) Digest(id intent.ID) intent.Digest {
	request := intent.Request{Call: c.Call, Summary: c.Summary, Salt: c.Salt, Amends: c.Amends, Place: c.Place}
	return request.Opening().Digest(id, c.Arguments)
}

// An Approver is somebody who gave a verdict.
type Approver struct {
	Subject string         `json:"subject"`
	Name    string         `json:"name,omitempty"`
	Verdict intent.Verdict `json:"verdict"`
	Reason  string         `json:"reason,omitempty"`
}

// A Finding is what somebody said came of a call whose outcome was in doubt. Evidence has each one, also if its author changed it later.
type Finding struct {
	Subject string        `json:"subject"`
	Name    string        `json:"name,omitempty"`
	Outcome intent.Status `json:"outcome"`
	Reason  string        `json:"reason"`
}

func (r Receipt) sealed() ([]string, error) {
	r.Seal = ""
	content, err := json.Marshal(r)
	return []string{receiptKind, "sha256:" + intent.Hash(string(content))}, err
}

// Seal completes a receipt.
func (s *Signer) Seal(r *Receipt) error {
	lines, err := r.sealed()
	if err == nil {
		r.Seal, err = s.note(lines...)
	}
	return err
}

// IsReceipt tells a receipt from an export by the first bytes of a file.
func IsReceipt(start []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewReader(bytes.TrimPrefix(start, []byte(byteOrderMark))))
	_, _ = decoder.ReadToken() // An error shows again in the next token.
	name, err := decoder.ReadToken()
	return err == nil && slices.Contains([]string{"receipt", "evidence", "logs"}, name.String())
}

// ParseReceipt reads a receipt, however it is indented.
func ParseReceipt(text []byte) (*Receipt, error) {
	var r Receipt
	err := json.Unmarshal(bytes.TrimPrefix(text, []byte(byteOrderMark)), &r, json.RejectUnknownMembers(true))
	if err != nil {
		return nil, fmt.Errorf("the receipt is cut off or was edited: %w", err)
	}
	return &r, nil
}

// VerifyReceipt returns the entries that a receipt proves, oldest first.
func (k Keys) VerifyReceipt(r *Receipt) (entries []entry.Entry, err error) {
	for _, log := range r.Logs {
		checkpoint, err := k.Checkpoint(log.Checkpoint)
		if err != nil {
			return nil, fmt.Errorf("the receipt's checkpoint cannot be trusted: %w", err)
		}
		for _, included := range log.Entries {
			logged, err := included.check(checkpoint)
			if err != nil || logged.Intent != r.Intent {
				return nil, fmt.Errorf("entry %d was edited: the log does not hold it for this intent", logged.Index)
			}
			entries = append(entries, logged)
		}
	}
	if len(entries) == 0 {
		return nil, errors.New("the receipt has no entries")
	}
	if err := r.Evidence.check(entries[0]); err != nil {
		return nil, err
	}
	signed, err := k.open(r.Seal)
	if err != nil {
		return nil, fmt.Errorf("the receipt's seal cannot be trusted: %w", err)
	}
	if lines, err := r.sealed(); err != nil || !slices.Equal(lines, signed) {
		return nil, errors.New("the receipt was edited: something was removed, moved or changed after it was sealed")
	}
	return entries, nil
}

func (i Inclusion) check(c Checkpoint) (logged entry.Entry, err error) {
	line := i.Entry.Clone()
	if err := errors.Join(line.Format(), json.Unmarshal(line, &logged)); err != nil {
		return logged, err
	}
	index := int64(logged.Index) //nolint:gosec // CheckRecord refuses one that overflows.
	return logged, tlog.CheckRecord(i.Proof, c.Size, c.Root, index, NewLeaf(index, logged.Tenant, line).Hash())
}

func (e *Evidence) check(first entry.Entry) error {
	if e == nil {
		return nil
	}
	if e.Policy != "" && intent.PolicyVersion(e.Policy) != first.Policy {
		return errors.New("the policy text is not that of the version which the entries name")
	}
	if e.Call == nil {
		return nil
	}
	call := *e.Call
	bound := []*jsontext.Value{&call.Arguments, &call.Preview}
	if call.Amends != nil {
		call.Amends = new(*call.Amends)
		bound = append(bound, &call.Amends.Was)
	}
	// The digest binds JSON without the spaces and escapes that a receipt is printed with.
	malformed := slices.ContainsFunc(bound, func(value *jsontext.Value) bool {
		*value = value.Clone()
		return len(*value) > 0 && value.Format() != nil
	})
	if malformed || call.Digest(first.Intent) != first.Digest {
		return errors.New("the evidence's caller, arguments or preview are not those that the digest binds")
	}
	return nil
}

// Confirm checks that arguments, in any spelling, are those behind a verified receipt's digest.
func (r *Receipt) Confirm(digest intent.Digest, raw []byte) error {
	canonical, err := arguments.Canonical(bytes.TrimPrefix(raw, []byte(byteOrderMark)), arguments.Limits{Bytes: MaxReceipt, Depth: 10_000, ArrayLength: MaxReceipt})
	if err != nil {
		return fmt.Errorf("the arguments cannot be read: %w", err)
	}
	if r.Opening.Digest(r.Intent, canonical) != digest {
		return errors.New("the receipt is genuine, but these are not its call's arguments")
	}
	return nil
}
