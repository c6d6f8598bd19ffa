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
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/inert"
)

// AuditSearch returns one page of the entries that a query selects.
func (c *Client) AuditSearch(ctx context.Context, query url.Values) (api.AuditEntries, error) {
	return get[api.AuditEntries](ctx, c, "/v1/audit/entries", query)
}

// AuditCheckpoint returns the log's latest checkpoint.
func (c *Client) AuditCheckpoint(ctx context.Context) (api.AuditCheckpoint, error) {
	return get[api.AuditCheckpoint](ctx, c, "/v1/audit/checkpoint", nil)
}

// AuditReceipt returns the receipt of the intent with the ID or prefix.
func (c *Client) AuditReceipt(ctx context.Context, id string, evidence bool) (proof.Receipt, error) {
	path := "/v1/audit/receipts/"
	if evidence {
		path = "/v1/audit/evidence/"
	}
	return get[proof.Receipt](ctx, c, path+url.PathEscape(id), nil)
}

func (c *Client) download(ctx context.Context, target, mediaType string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+target, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.explain(err)
	}
	if response.StatusCode != http.StatusOK || !strings.HasPrefix(response.Header.Get("Content-Type"), mediaType) {
		defer response.Body.Close()
		return nil, unexpected(response)
	}
	return response.Body, nil
}

// AuditKey returns the log's verifier keys, one a line.
func (c *Client) AuditKey(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	body, err := c.download(ctx, "/v1/audit/key", "text/plain")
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
	body, err := c.download(ctx, "/v1/audit/export?"+url.Values{"origin": {origin}}.Encode(), api.AuditExportType)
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
