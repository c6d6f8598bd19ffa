package endpoint

import (
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// IsLoopback reports whether host, a name or address without a port, is this
// machine alone. It resolves nothing: the only such name is localhost.
func IsLoopback(host string) bool {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// IsPort reports whether text is a port's number.
func IsPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// ParseWebURL accepts an http(s) URL that ends with its path. Its errors never
// quote the URL, which may hold a password.
func ParseWebURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "", u.Port() != "" && !IsPort(u.Port()):
		return nil, errors.New("is not an absolute http or https URL; write it as https://host/path")
	case u.User != nil:
		return nil, errors.New("has a user name or password; remove it, and send a backend's credentials in headers")
	case strings.ContainsAny(text, "?#"):
		return nil, errors.New("has a query or fragment; remove everything from the ? or #")
	}
	return u, nil
}

// ParseSecureURL is ParseWebURL for addresses that tokens or keys travel over.
func ParseSecureURL(text string) (*url.URL, error) {
	u, err := ParseWebURL(text)
	if err == nil && u.Scheme == "http" && !IsLoopback(u.Hostname()) {
		return nil, errors.New("is plain http beyond loopback; use https")
	}
	return u, err
}
