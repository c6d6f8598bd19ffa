package proof

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/tlog"
)

// An Export is what a verified export proves.
type Export struct {
	Checkpoint
	Tenant string `json:"tenant"`
	// Hidden counts the entries of other tenants.
	Hidden int64 `json:"hidden"`
}

type verifier struct {
	Export
	keys  Keys
	lines *lines
	tree  Tree
	// marks are those of the current run's entries that are still to come.
	marks []byte
	// since holds the earlier checkpoints that are still to be reached, smallest first.
	since   []Checkpoint
	scratch []byte
}

// VerifyExport checks an export in constant memory, and that its log grew from
// each of the earlier checkpoints. An error names the first place that is wrong.
func (k Keys) VerifyExport(r io.Reader, since []Checkpoint) (Export, error) {
	v := &verifier{keys: k, lines: newLines(r)}
	v.since = slices.SortedFunc(slices.Values(since), func(a, b Checkpoint) int { return cmp.Compare(a.Size, b.Size) })
	err := v.run()
	return v.Export, cmp.Or(v.lines.err(), err)
}

func (v *verifier) fail(format string, args ...any) error {
	return fmt.Errorf("line %d: "+format, append([]any{v.lines.number}, args...)...)
}

func (v *verifier) run() error {
	if err := v.start(); err != nil {
		return err
	}
	for {
		if err := v.checkSince(); err != nil {
			return err
		}
		if !v.lines.next() {
			return fmt.Errorf("the file is cut off after line %d, with %d of %d entries and no checkpoint; export it again", v.lines.number, v.tree.Size, v.Size)
		}
		step := v.entry
		if v.tree.Size == v.Size {
			return v.finish()
		} else if len(v.marks) == 0 {
			step = v.nextSeal
		}
		if err := step(); err != nil {
			return err
		}
	}
}

func (v *verifier) start() error {
	if !v.lines.next() {
		return errors.New("the file is empty")
	}
	if !bytes.HasPrefix(v.lines.text, []byte(sealPrefix)) {
		return v.fail("an export starts with a seal; its first line was removed or moved, or this is not what nodgate audit export wrote")
	}
	s, err := v.keys.seal(v.lines.text)
	if err != nil {
		return v.fail("the seal cannot be trusted: %w", err)
	}
	if s.first != 0 {
		return v.fail("entries 0 to %d were removed or moved", s.first-1)
	}
	v.Checkpoint, v.Tenant, v.marks = s.of, s.tenant, s.marks
	for _, earlier := range v.since {
		if earlier.Origin != v.Origin {
			return v.otherOrigin(earlier.Origin)
		}
		if earlier.Size > v.Size {
			return fmt.Errorf("the log was truncated, or this export is older than the checkpoint: it has %d entries, and the checkpoint %d", v.Size, earlier.Size)
		}
	}
	return nil
}

func (v *verifier) checkSince() error {
	for ; len(v.since) > 0 && v.since[0].Size == v.tree.Size; v.since = v.since[1:] {
		if root, err := v.tree.Root(); err != nil || root != v.since[0].Root {
			return fmt.Errorf("the log was rebuilt: its first %d entries are not those that the earlier checkpoint signs", v.tree.Size)
		}
	}
	return nil
}

func (v *verifier) nextSeal() error {
	if !bytes.HasPrefix(v.lines.text, []byte(sealPrefix)) {
		return v.fail("the seal before entry %d was removed or moved, or this line was inserted", v.tree.Size)
	}
	s, err := v.keys.seal(v.lines.text)
	switch {
	case err != nil:
		return v.fail("the seal cannot be trusted: %w", err)
	case s.of != v.Checkpoint || s.tenant != v.Tenant:
		return v.fail("this seal is from another export")
	case s.first != v.tree.Size:
		return v.fail("entries were removed or moved: entry %d belongs here, and this seal starts at %d", v.tree.Size, s.first)
	}
	v.marks = s.marks
	return nil
}

// entry decodes no JSON unless something is wrong: a line is right if its hash is.
func (v *verifier) entry() error {
	index, line := v.tree.Size, v.lines.text
	sealed := func(hash tlog.Hash) bool { return bytes.Equal(hash[:markLength], v.marks[:markLength]) }
	leaf, hidden := v.hidden(line)
	if !hidden {
		leaf = NewLeaf(index, v.Tenant, line)
	}
	hash := leaf.Hash()
	if !hidden && !sealed(hash) {
		hash = NewLeaf(index, "", line).Hash()
	}
	switch {
	case !sealed(hash):
		return v.diagnose()
	case hidden && leaf.shownTo(index, v.Tenant):
		return v.fail("entry %d is this tenant's to see, and was replaced by its hash", index)
	case hidden:
		v.Hidden++
	}
	v.marks = v.marks[markLength:]
	v.tree.Append(hash)
	return nil
}

// hidden reads a line that is exactly what an Exporter writes for another tenant's entry.
func (v *verifier) hidden(line []byte) (leaf Leaf, ok bool) {
	rest, ok := bytes.CutPrefix(line, []byte(hiddenPrefix))
	if !ok {
		return leaf, false
	}
	encoded, _, _ := bytes.Cut(rest, []byte(`"`))
	v.scratch, _ = base64.StdEncoding.AppendDecode(v.scratch[:0], encoded) // What is malformed does not encode back.
	copy(leaf[:], v.scratch)
	v.scratch = appendHidden(v.scratch[:0], v.tree.Size, &leaf)
	return leaf, bytes.Equal(v.scratch, line)
}

func indexOf(line []byte) (index int64, ok bool) {
	var entry struct {
		Index *int64 `json:"index"`
	}
	if json.Unmarshal(line, &entry) != nil || entry.Index == nil {
		return 0, false
	}
	return *entry.Index, true
}

// diagnose says why a line is not the entry that was sealed for its place.
func (v *verifier) diagnose() error {
	want, at := v.tree.Size, v.lines.number
	got, numbered := indexOf(v.lines.text)
	misplaced := numbered && got != want || IsCheckpointLine(v.lines.text) || bytes.HasPrefix(v.lines.text, []byte(sealPrefix))
	for more := v.lines.next(); more; more = misplaced && v.lines.next() {
		if index, ok := indexOf(v.lines.text); !ok || index != want {
			continue
		}
		if misplaced && got > want {
			return fmt.Errorf("line %d: entries were reordered: entry %d belongs here, and is on line %d", at, want, v.lines.number)
		}
		return fmt.Errorf("line %d: this line was inserted before entry %d", at, want)
	}
	switch {
	case misplaced:
		return fmt.Errorf("line %d: entry %d was removed", at, want)
	case !numbered && v.lines.number == at:
		return fmt.Errorf("line %d: the file is cut off in entry %d of %d; export it again", at, want, v.Size)
	}
	return fmt.Errorf("line %d: entry %d was edited", at, want)
}

func (v *verifier) finish() error {
	if !IsCheckpointLine(v.lines.text) {
		return v.fail("this line was appended after the log's %d entries, or the checkpoint was edited", v.Size)
	}
	signed, err := v.keys.checkpointLine(v.lines.text)
	if err != nil {
		return v.fail("the checkpoint is cut off or cannot be trusted: %w", err)
	}
	if root, err := v.tree.Root(); err != nil || signed != v.Checkpoint || root != signed.Root {
		return v.fail("the entries are not those that this checkpoint signs")
	}
	if v.lines.next() {
		return v.fail("this line was appended after the checkpoint")
	}
	return nil
}
