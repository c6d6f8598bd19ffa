// Package proof makes and checks what lets the audit log be believed without its
// server: an RFC 6962 tree, C2SP checkpoints, exports and receipts. It keeps no
// state, and reads and writes only the streams that it is given.
package proof

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// A Leaf is what the tree holds for an entry: a hash of its index and tenant,
// then a hash of its bytes. It shows a tenant that an entry is not theirs, and no more.
type Leaf [2 * sha256.Size]byte

// NewLeaf returns the leaf of an entry.
func NewLeaf(index int64, tenant string, entry []byte) (leaf Leaf) {
	owner, content := ownerHash(index, tenant), sha256.Sum256(entry)
	copy(leaf[:], owner[:])
	copy(leaf[sha256.Size:], content[:])
	return leaf
}

func ownerHash(index int64, tenant string) [sha256.Size]byte {
	return sha256.Sum256(append(binary.BigEndian.AppendUint64(make([]byte, 0, 128), uint64(index)), tenant...)) //nolint:gosec // No index is negative.
}

// shownTo reports whether the leaf is the tenant's or nobody's.
func (l *Leaf) shownTo(index int64, tenant string) bool {
	owner := [sha256.Size]byte(l[:sha256.Size])
	return owner == ownerHash(index, tenant) || owner == ownerHash(index, "")
}

// Hash is the leaf's hash in the tree.
func (l Leaf) Hash() tlog.Hash { return tlog.RecordHash(l[:]) }

// A Tree is as much of a Merkle tree as it takes to extend it.
type Tree struct {
	Size int64 `json:"size"`
	// Frontier holds the roots of the largest complete subtrees, from left to right.
	Frontier []tlog.Hash `json:"frontier"`
}

// Clone returns a tree that can grow by itself.
func (t Tree) Clone() Tree { return Tree{Size: t.Size, Frontier: slices.Clone(t.Frontier)} }

// Append adds a leaf's hash.
func (t *Tree) Append(leaf tlog.Hash) {
	levels := bits.TrailingZeros64(uint64(t.Size) + 1) //nolint:gosec // No size is negative.
	t.Frontier = append(t.Frontier[:len(t.Frontier)-levels], t.Subtree(leaf, levels))
	t.Size++
}

// Subtree returns the root of the subtree of that height which the next leaf completes.
func (t Tree) Subtree(leaf tlog.Hash, height int) tlog.Hash {
	for _, left := range slices.Backward(t.Frontier[len(t.Frontier)-height:]) {
		leaf = tlog.NodeHash(left, leaf)
	}
	return leaf
}

// Root returns the hash of the whole tree.
func (t Tree) Root() (tlog.Hash, error) {
	return tlog.TreeHash(t.Size, tlog.HashReaderFunc(func([]int64) ([]tlog.Hash, error) { return t.Frontier, nil }))
}
