package doctor

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/policy"
)

func (e *exam) issuer(ctx context.Context, issuer endpoint.Issuer) {
	check := "issuer " + issuer.Issuer
	report, err := identity.Probe(ctx, issuer)
	if err != nil {
		e.report(check, Failed, "see that the provider can be reached from here, and that issuer and algorithms are as in its tokens", "%v", err)
		return
	}
	e.ok(check, "has %s", english.Plural(report.Keys, "signing key", ""))
	if report.Ahead == nil {
		return
	}
	const fix = "synchronise this machine's clock, for instance with NTP"
	switch apart := report.Ahead.Abs().Round(time.Second); {
	case apart > identity.Leeway:
		e.report("clock", Failed, fix, "this clock and that of %s are %s apart, so tokens are misjudged", issuer.Issuer, apart)
	case apart > identity.Leeway/3:
		e.report("clock", Warning, fix, "this clock and that of %s are %s apart", issuer.Issuer, apart)
	default:
		e.ok("clock", "agrees with %s", issuer.Issuer)
	}
}

var claimFixes = map[string]string{
	"iss": "list the token's iss under issuers, exactly as it is written",
	"aud": "ask the provider for a token for nodgate's API, or add the token's aud to the issuer's audiences",
	"tid": "add the token's tid to the issuer's tenants, if that tenant should have access",
	"exp": "get a new token; if this one is new, check the clock",
	"nbf": "wait, or check this machine's clock",
	"alg": "add the token's alg to the issuer's algorithms",
	"kid": "get a new token for nodgate's API; one meant for another API can be signed with other keys",
	"sub": "have the provider put sub or oid in its access tokens",
}

func (e *exam) token(ctx context.Context) {
	words := strings.Fields(strings.TrimPrefix(e.Token, "\ufeff"))
	if len(words) > 1 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	if len(words) == 0 {
		return
	}
	verifier, err := identity.NewVerifier(e.cfg.Issuers, quiet)
	if err != nil {
		e.report("token", Unchecked, "correct the issuers first", "%v", err)
		return
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go verifier.Run(ctx)
	<-verifier.Tried()
	p, err := verifier.Verify(ctx, strings.Join(words, ""))
	if refusal, ok := errors.AsType[*identity.Error](err); ok {
		fix, known := claimFixes[refusal.Claim]
		if refusal.Code == identity.IssuerUnavailable {
			fix = "correct the issuer first"
		} else if !known {
			fix = "give a whole, unaltered JWT access token from one of the issuers"
		}
		e.findings = append(e.findings, Finding{Check: "token", Result: Failed, Detail: refusal.Error(), Fix: fix, Claim: refusal.Claim})
		return
	}
	decides := "may decide"
	if err := p.InPerson(); err != nil {
		decides = "may not decide: " + err.Error()
	}
	e.ok("token", "stands for %s (%s) in tenant %s, through client %q, and %s", p.Subject, p.Kind, p.Tenant, p.Client, decides)
	if len(p.Roles) == 0 {
		e.findings = append(e.findings, Finding{
			Check: "token", Result: Warning, Detail: "it holds no roles", Claim: "roles",
			Fix: "assign roles at the provider, or set the issuer's roles_claim to the claim that holds them",
		})
	} else if compiled, err := policy.Compile(e.cfg); err == nil {
		allowed := 0
		for _, tool := range compiled.Tools() {
			if tool.Allows(p.Principal) {
				allowed++
			}
		}
		e.ok("token", "holds the roles %s, which allow %d of the %d tools in the file", strings.Join(p.Roles, ", "), allowed, len(compiled.Tools()))
	}
}
