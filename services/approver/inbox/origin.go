package inbox

import (
	"net/http"
	"net/url"
	"strings"
)

// Origin returns where browsers reach the inbox of a gateway, whose URL may have been chosen by its operator.
// Passkeys belong to a host name, so a gateway that has only its loopback address goes by localhost.
func Origin(gatewayURL string, chosen bool) string {
	own, _ := url.Parse(gatewayURL) // The configuration checked it.
	switch host := own.Hostname(); {
	case !chosen && own.Scheme == "http" && (host == "127.0.0.1" || host == "::1"):
		return "http://localhost:" + own.Port()
	case own.Scheme == "https":
		return strings.TrimSuffix(gatewayURL, ":443") // Browsers leave a default port out of an origin.
	}
	return gatewayURL
}

// AtOrigin sends a browser that came by the gateway's URL on to the origin, if that differs.
func AtOrigin(pages http.Handler, gatewayURL, origin string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if origin != gatewayURL && "http://"+r.Host == gatewayURL && r.Method == http.MethodGet {
			http.Redirect(w, r, origin+r.URL.RequestURI(), http.StatusFound)
			return
		}
		pages.ServeHTTP(w, r)
	})
}
