package proof

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
)

// An export is runs of entries, each after its seal, and then the checkpoint.
//
// The checkpoint's root shows that something was changed, but not what. A seal
// does: it signs the start of the hash of each leaf in its run. It also signs the
// tenant, which decides what may be hidden.
const (
	sealKind   = "nodgate export v1"
	runLength  = 1024
	markLength = 8

	sealPrefix   = `{"seal":`
	hiddenPrefix = `{"hidden":"`
)

type sealLine struct {
	Seal string `json:"seal"`
}

type seal struct {
	tenant string
	of     Checkpoint
	first  int64
	marks  []byte
}

func (s seal) lines() []string {
	return slices.Concat([]string{sealKind, strconv.Quote(s.tenant)}, s.of.lines(),
		[]string{strconv.FormatInt(s.first, 10), "marks " + base64.StdEncoding.EncodeToString(s.marks)})
}

func (k Keys) seal(line []byte) (s seal, err error) {
	errNoSeal := errors.New("it is not a seal")
	var parsed sealLine
	if json.Unmarshal(line, &parsed, json.RejectUnknownMembers(true)) != nil {
		return s, errNoSeal
	}
	lines, err := k.open(parsed.Seal)
	if err != nil {
		return s, err
	}
	if len(lines) != 7 || lines[0] != sealKind {
		return s, errNoSeal
	}
	var errs [4]error
	s.tenant, errs[0] = strconv.Unquote(lines[1])
	s.of, errs[1] = parseCheckpoint(lines[2:5])
	s.first, errs[2] = strconv.ParseInt(lines[5], 10, 64)
	s.marks, errs[3] = base64.StdEncoding.AppendDecode(nil, bytes.TrimPrefix([]byte(lines[6]), []byte("marks ")))
	if errors.Join(errs[:]...) != nil || int64(len(s.marks)) != markLength*min(runLength, s.of.Size-s.first) {
		return s, errNoSeal
	}
	return s, nil
}

func appendHidden(line []byte, index int64, leaf *Leaf) []byte {
	line = base64.StdEncoding.AppendEncode(append(line, hiddenPrefix...), leaf[:])
	return append(strconv.AppendInt(append(line, `","index":`...), index, 10), '}')
}

// An Exporter writes one tenant's view of a log. Its seals vouch for the
// entries, so it must be given only ones that have been checked.
type Exporter struct {
	out        io.Writer
	signer     *Signer
	checkpoint string
	seal       seal
	run        []byte
	tree       Tree
}

// NewExporter starts the export of a log up to a checkpoint.
func NewExporter(out io.Writer, signer *Signer, keys Keys, tenant, checkpoint string) (*Exporter, error) {
	of, err := keys.withCompromised().Checkpoint(checkpoint)
	return &Exporter{out: out, signer: signer, checkpoint: checkpoint, seal: seal{tenant: tenant, of: of}}, err
}

// Add writes the log's next entry, or only its leaf if it is another tenant's.
func (e *Exporter) Add(tenant string, entry []byte) error {
	if len(e.seal.marks) == runLength*markLength {
		if err := e.flush(); err != nil {
			return err
		}
	}
	leaf := NewLeaf(e.tree.Size, tenant, entry)
	if tenant == e.seal.tenant || tenant == "" {
		e.run = append(e.run, entry...)
	} else {
		e.run = appendHidden(e.run, e.tree.Size, &leaf)
	}
	hash := leaf.Hash()
	e.run, e.seal.marks = append(e.run, '\n'), append(e.seal.marks, hash[:markLength]...)
	e.tree.Append(hash)
	return nil
}

func (e *Exporter) flush() error {
	signed, err := e.signer.note(e.seal.lines()...)
	if err != nil {
		return err
	}
	line, err := json.Marshal(sealLine{signed})
	if err != nil {
		return err
	}
	if _, err = e.out.Write(append(line, '\n')); err == nil {
		_, err = e.out.Write(e.run)
	}
	e.run, e.seal.marks, e.seal.first = e.run[:0], e.seal.marks[:0], e.tree.Size
	return err
}

// Close ends the export with its checkpoint, if the entries were the checkpoint's.
func (e *Exporter) Close() error {
	if root, err := e.tree.Root(); err != nil || root != e.seal.of.Root {
		return errors.New("the entries are not those that the checkpoint signs")
	}
	line, err := CheckpointLine(e.checkpoint)
	if err == nil {
		err = e.flush()
	}
	if err == nil {
		_, err = e.out.Write(line)
	}
	return err
}
