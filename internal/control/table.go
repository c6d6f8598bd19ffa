package control

import (
	"encoding/binary"
	"iter"
	"slices"
	"time"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/nodgate/nodgate/internal/intent"
)

// A table is an immutable set of rows, each of which can be found through
// several indexes. A change shares all but a few nodes with the table before it.
// The zero table is empty.
type table[R row] struct{ tree *iradix.Tree[*R] }

type row interface {
	// keys returns the row's key in each index. No two rows share one, and the first identifies the row.
	keys() []key
}

// A key is an index and the values that it is sorted by. Leaving out the last values gives a prefix.
type key []byte

type index byte

const (
	byID index = iota
	bySubject
	byAuthor
	byAccount
	byCredential
	byDeadline
)

func (i index) key(values ...string) key {
	k := append(make(key, 0, 64), byte(i))
	for _, value := range values {
		k = append(binary.AppendUvarint(k, uint64(len(value))), value...)
	}
	return k
}

// of returns a key for each of p's subjects.
func (i index) of(p intent.Principal, more ...string) (keys []key) {
	for _, subject := range p.Subjects() {
		keys = append(keys, i.key(append([]string{subject}, more...)...))
	}
	return keys
}

func deadlineKey(deadline time.Time, id string) key {
	return append(binary.BigEndian.AppendUint64(byDeadline.key(), uint64(max(0, deadline.Unix()))), id...) //nolint:gosec // It is not negative.
}

func (t table[R]) get(k key) (found R, ok bool) {
	if t.tree != nil {
		if r, ok := t.tree.Get(k); ok {
			return *r, true
		}
	}
	return found, false
}

func (t table[R]) has(k key) bool {
	_, ok := t.get(k)
	return ok
}

// under yields the rows that have a key with the prefix, in the order of those keys.
func (t table[R]) under(prefix key) iter.Seq[R] {
	return func(yield func(R) bool) {
		if t.tree != nil {
			t.tree.Root().WalkPrefix(prefix, func(_ []byte, r *R) bool { return !yield(*r) })
		}
	}
}

// where returns the rows under the prefixes that keep accepts.
func (t table[R]) where(keep func(R) bool, prefixes ...key) (rows []R) {
	for _, prefix := range prefixes {
		for r := range t.under(prefix) {
			if keep(r) {
				rows = append(rows, r)
			}
		}
	}
	return rows
}

// with adds a row, in place of any with the same first key.
func (t table[R]) with(r R) table[R] {
	keys := r.keys()
	if t = t.without(keys[0]); t.tree == nil {
		t.tree = iradix.New[*R]()
	}
	change := t.tree.Txn()
	for _, k := range keys {
		change.Insert(k, &r)
	}
	return table[R]{change.Commit()}
}

// without removes the rows under the prefix.
func (t table[R]) without(prefix key) table[R] { return t.remove(slices.Collect(t.under(prefix))) }

// withoutExpired removes the rows whose deadline has passed, and looks at no others.
func (t table[R]) withoutExpired(now time.Time, deadline func(R) time.Time) table[R] {
	var expired []R
	for r := range t.under(byDeadline.key()) {
		if now.Before(deadline(r)) {
			break
		}
		expired = append(expired, r)
	}
	return t.remove(expired)
}

func (t table[R]) remove(rows []R) table[R] {
	if len(rows) == 0 {
		return t
	}
	change := t.tree.Txn()
	for _, r := range rows {
		for _, k := range r.keys() {
			change.Delete(k)
		}
	}
	return table[R]{change.Commit()}
}

// A directiveID is a row that holds nothing else.
type directiveID string

func (id directiveID) keys() []key { return []key{byID.key(string(id))} }
