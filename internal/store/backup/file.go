package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

// Info identifies a backup.
type Info struct {
	// Taken is when the copying began. Everything acknowledged by then is in it.
	Taken    time.Time     `json:"taken"`
	Checksum intent.Digest `json:"checksum"`
	Bytes    int64         `json:"bytes"`
	// Format is that of the file, and of the streams in it. One of format 1 is neither encrypted nor authenticated.
	Format int `json:"format"`
	// DataKey is the fingerprint of the key that opens it.
	DataKey string `json:"data_key,omitempty"`
}

// A File is a backup that has been found whole.
type File struct {
	Info
	file     *os.File
	key      dataKey
	boundary string
}

// ErrDamaged means that a file is not just what Write wrote.
var ErrDamaged = errors.New("it is cut off or damaged, or was forged")

// Open reads a whole backup to check it.
func Open(ctx context.Context, path string, dir keys.Dir) (*File, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.check(ctx, dir); err != nil {
		f.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Close releases the file.
func (f *File) Close() { _ = f.file.Close() }

func (f *File) check(ctx context.Context, dir keys.Dir) error {
	stat, err := f.file.Stat()
	if err != nil {
		return err
	}
	if !stat.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	f.Bytes = stat.Size()
	start := make([]byte, 512)
	n, err := f.file.ReadAt(start, 0)
	switch start = start[:n]; {
	case err != nil && !errors.Is(err, io.EOF):
	case bytes.HasPrefix(start, []byte(firstLine)):
		err = f.checkSealed(ctx, dir, start[len(firstLine):])
	case bytes.HasPrefix(start, []byte(plainPrefix)):
		err = f.checkPlain()
	case bytes.HasPrefix([]byte(firstLine), start):
		err = ErrDamaged
	case bytes.HasPrefix(start, []byte(magic)):
		err = errors.New("it has a format that this nodgate does not know; restore it with the version that made it")
	default:
		err = errors.New("it is not what nodgate backup writes")
	}
	if err != nil {
		return err
	}
	return f.checkContents()
}

func (f *File) checkSealed(ctx context.Context, dir keys.Dir, start []byte) (err error) {
	f.Format = 2
	if f.DataKey, err = sealedUnder(start); err != nil {
		return err
	}
	if f.key, err = findDataKey(ctx, dir, f.DataKey); err != nil {
		return err
	}
	body, err := f.body()
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, body); err != nil {
		return asDamage(err)
	}
	f.Checksum, err = f.sum(f.Bytes)
	return err
}

// A file of format 1 has this before its preamble, and ends in a line with the SHA-256 of all before that.
const (
	plainPrefix  = magic + "1 "
	lastLineSize = int64(len("sha256:\n") + 2*sha256.Size)
)

func (f *File) checkPlain() (err error) {
	if f.Format = 1; f.Bytes < int64(len(plainPrefix))+lastLineSize {
		return ErrDamaged
	}
	last := make([]byte, lastLineSize)
	if _, err = f.file.ReadAt(last, f.Bytes-lastLineSize); err != nil {
		return err
	}
	if f.Checksum, err = f.sum(f.Bytes - lastLineSize); err == nil && string(last) != string(f.Checksum)+"\n" {
		return ErrDamaged
	}
	return err
}

func (f *File) sum(length int64) (intent.Digest, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, f.section(0, length))
	return intent.Digest(fmt.Sprintf("sha256:%x", sum.Sum(nil))), err
}

func (f *File) section(from, to int64) io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(f.file, from, to-from), 256<<10)
}

// body returns the preamble and the parts.
func (f *File) body() (io.Reader, error) {
	if f.Format == 1 {
		return f.section(int64(len(plainPrefix)), f.Bytes-lastLineSize), nil
	}
	return f.key.unseal(f.section(int64(len(firstLine)), f.Bytes))
}

func (f *File) checkContents() error {
	body, err := f.body()
	if err != nil {
		return err
	}
	var taken string
	if _, err = fmt.Fscanf(io.LimitReader(body, 256), preamble, &taken, &f.boundary); err == nil {
		f.Taken, err = time.Parse(time.RFC3339, taken)
	}
	if err != nil {
		return ErrDamaged
	}
	var streams []string
	want := map[int][]string{1: Streams[:len(Streams)-1], 2: Streams}[f.Format] // Format 1 had no KEYS.
	err = f.Each(func(s Snapshot, _ io.Reader) error {
		// Anybody can write a file of format 1, so it must not pass for a newer store.
		if streams = append(streams, s.Stream); s.Format != strconv.Itoa(f.Format) || len(streams) > len(want) {
			return fmt.Errorf("a backup of format %d holds no such stream in format %q", f.Format, s.Format)
		}
		return nil
	})
	if err == nil && !slices.Equal(streams, want) {
		err = fmt.Errorf("it holds the streams %q, and a backup has %q", streams, want)
	}
	return err
}

// Each passes every snapshot to load.
func (f *File) Each(load func(Snapshot, io.Reader) error) error {
	body, err := f.body()
	if err != nil {
		return err
	}
	for parts := multipart.NewReader(body, f.boundary); ; {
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
			return fmt.Errorf("%.32q: %w", s.Stream, err)
		}
	}
}

// Save gives a backup its name once all of it is on disk and has been read back. Only its owner can read it.
func Save(ctx context.Context, path string, dir keys.Dir, write func(io.Writer) error) (Info, error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return Info{}, err
	}
	f := &File{file: file}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = f.check(ctx, dir)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return Info{}, errors.Join(err, os.Remove(file.Name()))
	}
	return f.Info, keyfile.SyncDir(filepath.Dir(path))
}
