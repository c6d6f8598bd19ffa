package embedded

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/store/log"
)

// checkedBlocks bounds what a start reads of each stream. A block is at most 8 MB.
const checkedBlocks = 4

// startIfWhole looks at the files before the server does. The server would cut a
// block off at its first bad record and carry on, which also destroys the evidence.
func (s *Server) startIfWhole() (err error) {
	if err := errors.Join(os.MkdirAll(s.accountDir(), 0o700), os.RemoveAll(s.loadingDir())); err != nil {
		return err
	}
	verdict := filepath.Join(s.accountDir(), "damaged")
	if finding, err := os.ReadFile(verdict); err == nil {
		return log.Damaged("%s", finding)
	}
	guarded := s.streams.Guarded
	if s.marks, err = openMarks(filepath.Join(s.accountDir(), "acknowledged"), guarded); err != nil {
		return err
	}
	blocksOf := func(stream string) string { return filepath.Join(s.streamDir(stream), "msgs") }
	torn, sizes := make([]int, len(guarded)), make([]int64, len(guarded))
	for i, name := range guarded {
		sizes[i] = blockBytes(blocksOf(name))
		if torn[i], err = checkBlocks(blocksOf(name), name, s.marks.seqs[i], slices.Contains(s.streams.Unbroken, name)); err != nil {
			return err
		}
	}
	if err := s.mendSettings(); err != nil {
		return err
	}
	if err := finishErasure(blocksOf(s.streams.Erased), s.streams.Erased); err != nil {
		return fmt.Errorf("finishing an erasure: %w", err)
	}
	if err := s.start(); err != nil {
		return err
	}
	nc, err := s.Connect()
	if err != nil {
		return err
	}
	defer nc.Close()
	for i, name := range guarded {
		finding, err := reportedLoss(nc, name, s.marks.seqs[i], torn[i], blockBytes(blocksOf(name)) < sizes[i]-int64(torn[i]))
		if err != nil {
			return err
		}
		if finding != "" {
			// The next start would find nothing wrong with what the server has left.
			return errors.Join(log.Damaged("%s", finding), os.WriteFile(verdict, []byte(finding), 0o600))
		}
	}
	return nil
}

func blockBytes(dir string) (total int64) {
	files, _ := os.ReadDir(dir) // checkBlocks reports what is wrong with it.
	for _, file := range files {
		if info, err := file.Info(); err == nil && filepath.Ext(file.Name()) == ".blk" {
			total += info.Size()
		}
	}
	return total
}

// reportedLoss covers the older blocks, which the server reads whenever its index is out of date.
// Its report comes with a list of every deleted record, so it is asked for only if the files have shrunk.
func reportedLoss(nc *nats.Conn, name string, acknowledged uint64, torn int, shrunk bool) (finding string, err error) {
	reply, err := nc.Request("$JS.API.STREAM.INFO."+name, fmt.Appendf(nil, `{"deleted_details":%t}`, shrunk), log.Patience)
	if err != nil {
		return "", err
	}
	info, err := log.Decode[struct {
		State struct {
			Last uint64                `json:"last_seq"`
			Lost server.LostStreamData `json:"lost"`
		} `json:"state"`
	}](reply.Data)
	switch state := info.State; {
	case err != nil:
		return "", err
	case state.Last < acknowledged:
		return fmt.Sprintf("NATS recovered %s up to record %d, and %d had been acknowledged", name, state.Last, acknowledged), nil
	case len(state.Lost.Msgs) == 0 && state.Lost.Bytes > uint64(torn):
		// With sequences, the report may be of a block that retention removed just before a crash.
		return fmt.Sprintf("NATS could not read %d bytes of %s", state.Lost.Bytes, name), nil
	}
	return "", nil
}

// checkBlocks returns the length of the torn write at the end of a stream, if it has one.
func checkBlocks(dir, stream string, acknowledged uint64, unbroken bool) (torn int, err error) {
	blocks, err := blockNumbers(dir)
	if err != nil {
		return 0, err
	}
	if n := len(blocks); n > 0 && unbroken && blocks[n-1]-blocks[0] >= n {
		return 0, log.Damaged("a block of %s is missing from %s", stream, dir)
	}
	var last uint64
	for _, n := range blocks[max(len(blocks)-checkedBlocks, 0):] {
		path := blockPath(dir, n)
		data, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		good := scanBlock(data, blockSum(stream, n), func(_ []byte, seq uint64) { last = max(last, seq&^(erased|tombstone)) })
		torn = len(data) - good
		if torn > 0 && (n != blocks[len(blocks)-1] || last < acknowledged) {
			return 0, log.Damaged("%s has a bad record at byte %d of %s", stream, good, path)
		}
	}
	if last < acknowledged {
		return 0, log.Damaged("%s ends at record %d, and %d had been acknowledged", stream, last, acknowledged)
	}
	return torn, nil
}

func blockNumbers(dir string) ([]int, error) {
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var blocks []int
	for _, file := range files {
		name, isBlock := strings.CutSuffix(file.Name(), ".blk")
		if n, err := strconv.Atoi(name); isBlock && err == nil {
			blocks = append(blocks, n)
		}
	}
	slices.Sort(blocks)
	return blocks, nil
}

func blockPath(dir string, n int) string { return filepath.Join(dir, fmt.Sprint(n, ".blk")) }

func blockSum(stream string, n int) hash.Hash {
	key := sha256.Sum256(fmt.Append(nil, stream, "-", n))
	sum, _ := highwayhash.New64(key[:]) // It fails only for a key of another size.
	return sum
}

// A record of the embedded server is, in little-endian: its length (4 bytes), sequence (8), time (8),
// the subject's length (2), the subject, the headers' length (4, if it has any), the rest, and a checksum (8).
const (
	recordHead, recordSum = 22, 8
	hasHeaders            = 1 << 31
	// The top bits of a sequence mark a record as erased, or as the tombstone of an earlier one.
	erased, tombstone = 1 << 63, 1 << 62
)

// scanBlock returns how many bytes of a block are good records, and passes each to visit with its sequence and flags.
func scanBlock(data []byte, sum hash.Hash, visit func(record []byte, seq uint64)) (good int) {
	for len(data)-good >= recordHead+recordSum {
		record := data[good:]
		field := binary.LittleEndian.Uint32(record)
		length, subjectEnd := int(field&^hasHeaders), recordHead+int(binary.LittleEndian.Uint16(record[20:]))
		rest := subjectEnd
		if field&hasHeaders != 0 {
			rest += 4
		}
		if length > len(record) || length < rest+recordSum {
			break
		}
		sum.Reset()
		sum.Write(record[4:20])
		sum.Write(record[recordHead:subjectEnd])
		sum.Write(record[rest : length-recordSum])
		if !bytes.Equal(sum.Sum(nil), record[length-recordSum:length]) {
			break
		}
		visit(record[:length], binary.LittleEndian.Uint64(record[4:]))
		good += length
	}
	return good
}
