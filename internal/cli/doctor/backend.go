package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/services/executor"
)

// backend connects and hangs up. It sends no request and starts no program, since either could have an effect.
func (e *exam) backend(ctx context.Context, name string) {
	if !e.runs(gateway.Executor) {
		return
	}
	check, spec := "backend "+name, e.cfg.Backends[name]
	switch {
	case spec.HTTP != nil:
		e.secrets(check, spec.HTTP.Headers)
		e.connect(ctx, check, spec.HTTP.BaseURL, spec.HTTP.TLS)
		if takesOne, err := executor.FetchToken(ctx, *spec.HTTP); err != nil {
			e.report(check, Failed, "check the client ID, secret and scopes with the provider", "got no access token: %v", err)
		} else if takesOne {
			e.ok(check, "got an access token")
		}
	case spec.MCP.URL != "":
		e.secrets(check, spec.MCP.Headers)
		e.connect(ctx, check, spec.MCP.URL, nil)
	default:
		e.secrets(check, spec.MCP.Env)
		program := spec.MCP.Command[0]
		if filepath.Base(program) != program && !filepath.IsAbs(program) {
			program = filepath.Join(spec.MCP.Dir, program)
		}
		if path, err := exec.LookPath(program); err != nil {
			e.report(check, Failed, "install the program, or give its full path in command", "%v", err)
		} else {
			e.ok(check, "found %s, and did not start it", path)
		}
	}
}

func (e *exam) secrets(check string, secrets map[string]endpoint.Secret) {
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if _, err := secrets[name].Reveal(); err != nil {
			e.explained(check, err, "give the executor this secret")
		}
	}
}

func (e *exam) connect(ctx context.Context, check, address string, files *endpoint.ClientTLS) {
	u, _ := url.Parse(address) // The configuration checked it.
	err := executor.Reach(ctx, u, files)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch _, refused := errors.AsType[executor.CertificateRefused](err); {
	case untrusted:
		e.report(check, Failed, "renew the certificate, use the name that it is for, or name its authority in the backend's tls.ca", "%v", err)
	case refused:
		e.report(check, Failed, "set the backend's tls.cert and tls.key to a certificate that it accepts", "%v", err)
	case err != nil:
		e.report(check, Failed, "see that it runs and can be reached from here, and that the URL's scheme, host and port are right", "%v", err)
	case u.Scheme == "https":
		e.ok(check, "%s accepts connections, with a certificate that is trusted", u.Host)
	case endpoint.IsLoopback(u.Hostname()):
		e.ok(check, "%s accepts connections", u.Host)
	default:
		e.report(check, Warning, "use https, unless the network encrypts for you", "%s is reached without TLS, so credentials travel in the clear", u.Host)
	}
}
