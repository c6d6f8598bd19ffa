package identity

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// A Report is what an issuer showed of itself.
type Report struct {
	Keys int
	// Ahead is how far its clock is ahead of this one, to about a second. It is nil if it sent no date.
	Ahead *time.Duration
}

// Probe fetches an issuer's keys as a Verifier does.
func Probe(ctx context.Context, cfg endpoint.Issuer) (report Report, err error) {
	i, err := newIssuer(cfg, slog.New(slog.DiscardHandler))
	if err != nil {
		return report, err
	}
	set := i.source.current.Load()
	if p := i.source.provider; p != nil {
		p.client.Transport = dated{&report}
		if set, err = p.keys(ctx); err != nil {
			return report, err
		}
	}
	report.Keys = len(set.keys)
	if !slices.ContainsFunc(set.keys, func(k key) bool { return k.algorithm == "" || slices.Contains(cfg.Algorithms, k.algorithm) }) {
		return report, fmt.Errorf("its keys are for %.20q, which is not among algorithms", set.keys[0].algorithm)
	}
	return report, nil
}

type dated struct{ report *Report }

func (d dated) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(r)
	// The date of an answer from a cache is not the time now.
	if err == nil && response.Header.Get("Age") == "" {
		if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
			d.report.Ahead = new(time.Until(date))
		}
	}
	return response, err
}
