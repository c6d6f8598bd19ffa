package upgrade

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A Source passes read a snapshot of a format 1 stream, in NATS's own format. It can be asked more than once.
type Source func(stream string, read func(snapshot io.Reader) error) error

// largestEntry is the most that any NATS server takes as one message.
const largestEntry = 64 << 20

// A change rewrites a record in place, and reports whether it stays. Its sequence and time stay in any case.
type change func(*log.Record) (keep bool, err error)

// read passes each record of a stream to look.
func (s Source) read(stream string, look func(*log.Record) error) error {
	return s(stream, func(snapshot io.Reader) error {
		return copyArchive(archive.NewWriter(io.Discard), snapshot, func(r *log.Record) (bool, error) { return false, look(r) })
	})
}

// rewriteSnapshot writes a snapshot whose records are changed. It holds one at a time.
func rewriteSnapshot(out io.Writer, snapshot io.Reader, change change) error {
	packed := s2.NewWriter(out, s2.WriterConcurrency(1))
	if err := copyArchive(archive.NewWriter(packed), snapshot, change); err != nil {
		return err
	}
	return packed.Close()
}

func copyArchive(out *archive.Writer, snapshot io.Reader, change change) error {
	for in := archive.NewReader(s2.NewReader(snapshot)); ; {
		entry, err := in.Next()
		if errors.Is(err, io.EOF) {
			return errors.New("the snapshot is cut off")
		} else if err != nil {
			return err
		}
		size := entry.HeaderSize + entry.PayloadSize
		if size > largestEntry {
			return fmt.Errorf("record %d is larger than NATS takes", entry.Sequence)
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(in, data); err != nil {
			return err
		}
		// The entries without a sequence are the stream's state, and a nameless one at the end.
		if entry.Sequence > 0 {
			record := log.Record{Subject: entry.Name, Seq: entry.Sequence, At: time.Unix(0, entry.Timestamp), Data: data[entry.HeaderSize:]}
			if entry.HeaderSize > 0 {
				record.Header, _ = nats.DecodeHeadersMsg(data[:entry.HeaderSize]) // No reader could use one that does not decode.
			}
			if keep, err := change(&record); err != nil {
				return err
			} else if !keep {
				continue
			}
			header := encodeHeader(record.Header)
			entry.Name, entry.HeaderSize, entry.PayloadSize = record.Subject, int64(len(header)), int64(len(record.Data))
			data = slices.Concat(header, record.Data)
		}
		if err := out.WriteHeader(entry); err != nil {
			return err
		}
		if _, err := out.Write(data); err != nil || entry.Sequence == 0 && entry.Name == "" {
			return err
		}
	}
}

func encodeHeader(header nats.Header) []byte {
	if len(header) == 0 {
		return nil
	}
	out := bytes.NewBufferString("NATS/1.0\r\n")
	_ = http.Header(header).Write(out) // A buffer takes everything.
	return append(out.Bytes(), "\r\n"...)
}

// pipe passes read what write writes, and returns the error of whichever failed first.
func pipe(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		written <- err
		w.CloseWithError(err)
	}()
	err := read(r)
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	r.CloseWithError(err)
	if writeErr := <-written; err == nil {
		return writeErr
	}
	return err
}
