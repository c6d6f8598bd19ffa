package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/inert"
)

// AuditKey returns the log's verifier keys, one a line.
func (c *Client) AuditKey(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, err := c.open(ctx, http.MethodGet, "/v1/audit/key", nil, nil, "text/plain")
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, 1<<20))
	if err != nil {
		return "", c.explain(err)
	}
	return string(text), nil
}

// AuditExport copies the export of an origin, or of the newest, to out. It fails unless that ends with a checkpoint.
func (c *Client) AuditExport(ctx context.Context, origin string, out io.Writer) error {
	body, err := c.open(ctx, http.MethodGet, "/v1/audit/export?"+url.Values{"origin": {origin}}.Encode(), nil, nil, api.AuditExportType)
	if err != nil {
		return err
	}
	defer body.Close()
	lines, buffered := bufio.NewReaderSize(body, proof.MaxLine), bufio.NewWriterSize(out, 64<<10)
	for {
		line, err := lines.ReadSlice('\n')
		var failure api.AuditExportFailure
		switch {
		case err != nil:
			return errors.Join(ctx.Err(), errors.New("the export broke off before its checkpoint; discard what was written, and run it again"))
		case bytes.HasPrefix(line, []byte(`{"error":`)) && json.Unmarshal(line, &failure) == nil:
			return fmt.Errorf("the export is incomplete: %s", inert.Text(failure.Error))
		}
		if _, err := buffered.Write(line); err != nil {
			return err
		}
		if proof.IsCheckpointLine(line) {
			return buffered.Flush()
		}
	}
}
