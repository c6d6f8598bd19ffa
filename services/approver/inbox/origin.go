package inbox

import (
	"net/http"
	"net/url"

	"github.com/nodgate/nodgate/internal/api/web"
)

// Address returns where browsers reach a gateway, whose URL may have been chosen by its operator.
// Passkeys belong to a host name, so a gateway that has only its loopback address goes by localhost.
func Address(gatewayURL string, chosen bool) string {
	own, _ := url.Parse(gatewayURL) // The configuration checked it.
	if host := own.Hostname(); !chosen && own.Scheme == "http" && (host == "127.0.0.1" || host == "::1") {
		return "http://localhost:" + own.Port()
	}
	return web.Origin(gatewayURL) + own.Path
}

// AtAddress sends a browser that came by the gateway's URL on to the address, if that differs.
func AtAddress(pages http.Handler, gatewayURL, address string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if address != gatewayURL && "http://"+r.Host == gatewayURL && r.Method == http.MethodGet {
			http.Redirect(w, r, address+r.URL.RequestURI(), http.StatusFound)
			return
		}
		pages.ServeHTTP(w, r)
	})
}
