package embedded

import (
	"encoding/binary"
	"errors"
	"hash"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

// finishErasure overwrites the record that the server was erasing when it died. The server first appends a tombstone
// and then writes the record's block anew. After a crash in between, it takes the record for gone and keeps its bytes.
func finishErasure(dir, stream string) error {
	// The server never removes the copy of a block that it was writing or compacting, and later erasures would miss that.
	files, _ := os.ReadDir(dir) // blockNumbers reports what is wrong with it.
	for _, file := range files {
		if ext := filepath.Ext(file.Name()); ext == ".tmp" || ext == ".new" {
			if err := os.Remove(filepath.Join(dir, file.Name())); err != nil {
				return err
			}
		}
	}
	blocks, err := blockNumbers(dir)
	if len(blocks) == 0 {
		return err
	}
	// Nothing is written during an erasure, so its tombstone is the last record.
	newest := blocks[len(blocks)-1]
	data, err := os.ReadFile(blockPath(dir, newest))
	var last uint64
	if scanBlock(data, blockSum(stream, newest), func(_ []byte, seq uint64) { last = seq }); last&tombstone == 0 {
		return err
	}
	target := last &^ tombstone
	for _, n := range blocks {
		if data, err = os.ReadFile(blockPath(dir, n)); err != nil {
			return err
		}
		var found []byte
		var passed bool
		scanBlock(data, blockSum(stream, n), func(record []byte, seq uint64) {
			if passed = passed || seq&tombstone == 0 && seq&^erased >= target; seq == target {
				found = record
			}
		})
		if found != nil {
			markErased(found, target, blockSum(stream, n))
			return replaceFile(blockPath(dir, n), data)
		} else if passed {
			break
		}
	}
	return nil
}

// markErased makes of a record what the server would have.
func markErased(record []byte, seq uint64, sum hash.Hash) {
	clear(record)
	binary.LittleEndian.PutUint32(record, uint32(len(record))) //nolint:gosec // It was read from this field.
	binary.LittleEndian.PutUint64(record[4:], seq|erased)
	end := len(record) - recordSum
	sum.Write(slices.Concat(record[4:20], record[recordHead:end]))
	copy(record[end:], sum.Sum(nil))
}

func replaceFile(path string, data []byte) error {
	draft, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return keyfile.SyncDir(filepath.Dir(path))
}
