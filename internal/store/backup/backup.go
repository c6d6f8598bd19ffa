// Package backup reads and writes backups. One is a line that names the format,
// MIME parts that describe and hold each stream's snapshot, and a line with the
// SHA-256 of everything before it.
package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/store"
)

const (
	magic          = "nodgate backup "
	firstLine      = magic + "1 %s %s\n" // When it was taken, and the boundary.
	snapshotHeader = "Nodgate-Snapshot"
	lastLineSize   = int64(len("sha256:\n") + 2*sha256.Size)
)

// Write streams a backup of a store, which may be in use.
func Write(ctx context.Context, out io.Writer, s *store.Store) error {
	sum := sha256.New()
	body := io.MultiWriter(out, sum)
	parts := multipart.NewWriter(body)
	if _, err := fmt.Fprintf(body, firstLine, time.Now().UTC().Format(time.RFC3339), parts.Boundary()); err != nil {
		return err
	}
	if err := holdRetention(ctx, s.Log(store.Meta), func(ctx context.Context) error { return writeStreams(ctx, parts, s.Conn) }); err != nil {
		return err
	}
	if err := parts.Close(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "sha256:%x\n", sum.Sum(nil))
	return err
}

func writeStreams(ctx context.Context, parts *multipart.Writer, conn *store.Conn) error {
	for _, stream := range Streams {
		if err := Copy(ctx, conn.Conn, stream, func(s Snapshot) (io.Writer, error) {
			description, err := json.Marshal(s)
			if err != nil {
				return nil, err
			}
			return parts.CreatePart(textproto.MIMEHeader{snapshotHeader: {string(description)}})
		}); err != nil {
			return fmt.Errorf("copying %s: %w", stream, err)
		}
	}
	return nil
}

// Info identifies a backup.
type Info struct {
	// Taken is when the copying began. Everything acknowledged by then is in it.
	Taken    time.Time     `json:"taken"`
	Checksum intent.Digest `json:"checksum"`
	Bytes    int64         `json:"bytes"`
}

// A File is a backup whose checksum is right.
type File struct {
	Info
	file     *os.File
	boundary string
}

// ErrDamaged means that a file is not all of what Write wrote.
var ErrDamaged = errors.New("it is cut off or damaged, since its checksum does not match")

// Open reads a whole backup to check it.
func Open(path string) (*File, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.check(); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() { _ = f.file.Close() }

func (f *File) body() *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f.file, 0, f.Bytes-lastLineSize), 256<<10)
}

func (f *File) check() error {
	stat, err := f.file.Stat()
	if err != nil {
		return err
	}
	if !stat.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	if f.Bytes = stat.Size(); f.Bytes < lastLineSize {
		return ErrDamaged
	}
	start := make([]byte, 256)
	n, _ := f.file.ReadAt(start, 0) // An error comes again below.
	if !strings.HasPrefix(string(start[:n]), magic) {
		return errors.New("it is not what nodgate backup writes")
	}
	sum, last := sha256.New(), make([]byte, lastLineSize)
	if _, err = io.Copy(sum, f.body()); err == nil {
		_, err = f.file.ReadAt(last, f.Bytes-lastLineSize)
	}
	if err != nil {
		return err
	}
	if f.Checksum = intent.Digest(fmt.Sprintf("sha256:%x", sum.Sum(nil))); string(last) != string(f.Checksum)+"\n" {
		return ErrDamaged
	}
	var taken string
	if _, err = fmt.Sscanf(string(start[:n]), firstLine, &taken, &f.boundary); err == nil {
		f.Taken, err = time.Parse(time.RFC3339, taken)
	}
	if err != nil {
		return errors.New("it has a format that this nodgate does not know; restore it with the version that made it")
	}
	var streams []string
	err = f.Each(func(s Snapshot, _ io.Reader) error { streams = append(streams, s.Stream); return s.Check() })
	if err == nil && !slices.Equal(streams, Streams) {
		err = fmt.Errorf("it holds the streams %q, and a backup has %q", streams, Streams)
	}
	return err
}

// Each passes every snapshot to load.
func (f *File) Each(load func(Snapshot, io.Reader) error) error {
	// The first line is what MIME calls a preamble.
	for parts := multipart.NewReader(f.body(), f.boundary); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF { // A wrapped EOF is a missing last boundary.
			return nil
		} else if err != nil {
			return err
		}
		var s Snapshot
		if err := json.Unmarshal([]byte(part.Header.Get(snapshotHeader)), &s); err != nil {
			return err
		}
		if err := load(s, part); err != nil {
			return fmt.Errorf("%s: %w", s.Stream, err)
		}
	}
}

// Save gives a backup its name once all of it is on disk and has been read back. Only its owner can read it.
func Save(path string, write func(io.Writer) error) (Info, error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return Info{}, err
	}
	f := &File{file: file}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = f.check()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return Info{}, errors.Join(err, os.Remove(file.Name()))
	}
	return f.Info, keyfile.SyncDir(filepath.Dir(path))
}
