package web

import (
	"net/http"
	"slices"
	"time"
)

// stallChunk is how much a client has to take within its patience.
const stallChunk = 32 << 10

// CutOffStalled fails the writes to a client that has stopped reading. Only a
// write is timed, so a response may be held, or be downloaded, for any length of time.
func CutOffStalled(next http.Handler, patience time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		timed := timedWriter{ResponseWriter: w, control: http.NewResponseController(w), patience: patience}
		// The server writes what is buffered once the handler has returned.
		defer timed.arm()
		next.ServeHTTP(timed, r)
	})
}

type timedWriter struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
}

// arm and disarm fail only on a connection that is closed, as the write then does.
func (w timedWriter) arm() { _ = w.control.SetWriteDeadline(time.Now().Add(w.patience)) }

// disarm is needed because HTTP/2 ends a stream at its deadline even if nothing is being written.
func (w timedWriter) disarm() { _ = w.control.SetWriteDeadline(time.Time{}) }

func (w timedWriter) Write(data []byte) (written int, err error) {
	defer w.disarm()
	for chunk := range slices.Chunk(data, stallChunk) {
		w.arm()
		n, err := w.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w timedWriter) FlushError() error {
	w.arm()
	defer w.disarm()
	return w.control.Flush()
}

func (w timedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
