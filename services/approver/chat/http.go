package chat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxBody bounds callbacks and answers, which quote at most one card.
const maxBody = 512 << 10

// Client follows no redirects, which could take a token or an event elsewhere.
var Client = &http.Client{
	Timeout:       15 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A StatusError is an answer other than 2xx.
type StatusError int

func (s StatusError) Error() string {
	return fmt.Sprintf("HTTP %d %s", int(s), http.StatusText(int(s)))
}

// Is makes ErrRejected of the statuses that are about one message.
func (s StatusError) Is(target error) bool {
	return target == ErrRejected && (s == http.StatusBadRequest || s == http.StatusRequestEntityTooLarge || s == http.StatusUnprocessableEntity)
}

// Send makes a request with a JSON body. Its errors hold neither the URL, which can be a secret, nor the answer.
func Send(ctx context.Context, method, address string, header http.Header, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	response, err := Client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxBody)) // The status says whether it arrived.
	switch wait := web.RetryAfter(response.Header); {
	case response.StatusCode/100 == 2:
		return answer, nil
	case wait > 0:
		return nil, Throttled(min(wait, time.Hour))
	}
	return nil, StatusError(response.StatusCode)
}

// ReadBody reads a callback, which nothing has authenticated yet.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return nil, intent.Refuse(intent.CodeTooLarge, "The body was cut off, or is larger than the limit of %d bytes.", maxBody)
	}
	return body, nil
}
