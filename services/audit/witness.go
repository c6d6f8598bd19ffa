package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/endpoint"
)

// A witness keeps checkpoints where somebody who can rewrite NATS cannot.
type witness struct {
	send func(ctx context.Context, checkpoint string) error
	sent string
}

func newWitnesses(to *endpoint.Checkpoints) (witnesses []*witness, err error) {
	if to == nil {
		return nil, nil
	}
	if to.File != "" {
		if err := appendFile(to.File, nil); err != nil {
			return nil, fmt.Errorf("checkpoints.file cannot be written: %w", err)
		}
		witnesses = append(witnesses, &witness{send: func(_ context.Context, checkpoint string) error {
			line, err := proof.CheckpointLine(checkpoint)
			return errors.Join(err, appendFile(to.File, line))
		}})
	}
	if to.URL != "" {
		header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}}
		for name, secret := range to.Headers {
			value, err := secret.Reveal()
			if err != nil {
				return nil, err
			}
			header.Set(name, value)
		}
		witnesses = append(witnesses, &witness{send: func(ctx context.Context, checkpoint string) error {
			return post(ctx, to.URL, header, checkpoint)
		}})
	}
	return witnesses, nil
}

// appendFile never replaces: after a rebuild, the earlier lines are the evidence.
func appendFile(path string, line []byte) error {
	file, err := os.OpenFile(filepath.Clean(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Sync(), file.Close())
}

var webhookClient = &http.Client{
	Timeout:       10 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func post(ctx context.Context, address string, header http.Header, checkpoint string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(checkpoint))
	if err != nil {
		return err
	}
	request.Header = header.Clone()
	response, err := webhookClient.Do(request)
	if err != nil {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // A webhook's path can be its secret.
		}
		return fmt.Errorf("checkpoints.url: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("checkpoints.url answered HTTP %d", response.StatusCode)
	}
	return nil
}

// publish sends the checkpoint to the witnesses that lack it. One that fails gets the next.
func (a *Auditor) publish(ctx context.Context) {
	checkpoint := a.head.Load().Checkpoint
	for _, w := range a.witnesses {
		if w.sent == checkpoint {
			continue
		}
		if err := w.send(ctx, checkpoint); err == nil {
			w.sent = checkpoint
		} else if ctx.Err() == nil {
			a.opts.Log.Warn("sending a checkpoint", "error", err)
		}
	}
}
