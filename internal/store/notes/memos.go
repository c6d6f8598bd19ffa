package notes

import (
	"context"

	"github.com/klauspost/compress/s2"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A Memo is something that processes remember about the policies that have been in force.
// Any service may write one, so it can refuse a change of policy but never authorizes a call.
type Memo string

const (
	// Baseline is what the tools' controls were.
	Baseline Memo = "baseline"
	// Tenants says in which of them the last start had each issuer.
	Tenants Memo = "tenants"
	// AuditedPolicy names the settings whose coming into force was audited last.
	AuditedPolicy Memo = "audited"
)

const maxMemoBytes = 64 << 20

// Memo returns one and its revision, which is zero if there is none. One that cannot be read is empty.
func (n *Notebook) Memo(ctx context.Context, memo Memo) (data []byte, revision uint64, err error) {
	record, err := n.Meta.Last(ctx, policySubjects+string(memo))
	if record == nil {
		return nil, 0, err
	}
	if size, err := s2.DecodedLen(record.Data); err == nil && size <= maxMemoBytes {
		data, _ = s2.Decode(nil, record.Data)
	}
	return data, record.Seq, nil
}

// PutMemo replaces a memo, or returns [log.ErrConflict] if it is no longer at that revision.
func (n *Notebook) PutMemo(ctx context.Context, memo Memo, revision uint64, data []byte) error {
	_, err := n.Meta.Append(ctx, log.NewWrite(policySubjects+string(memo), revision, s2.Encode(nil, data)))
	return err
}
