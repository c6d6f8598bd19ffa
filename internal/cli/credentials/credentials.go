// Package credentials generates a cluster's secrets: a directory for each
// holder, with only what that holder needs.
package credentials

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nkeys"

	"github.com/nodgate/nodgate/internal/keys"
)

// users are those of deploy/nats/accounts.conf.
var users = []string{"mcp", "approver", "executor", "audit", "provision", "system"}

const validYears = 5

// Generate makes dir, whole or not at all. hosts are the names by which the NATS servers are reached.
func Generate(dir string, hosts []string) error {
	dir = filepath.Clean(dir)
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s already exists, and new keys would not fit a store that has the old ones; name another directory", dir)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".credentials-*")
	if err != nil {
		return err
	}
	if err = generate(draft, hosts); err == nil {
		err = os.Rename(draft, dir)
	}
	return errors.Join(err, os.RemoveAll(draft))
}

func generate(dir string, hosts []string) error {
	in := func(name string) string { return filepath.Join(dir, name) }
	files, err := certificates(hosts)
	if err != nil {
		return err
	}
	files[".gitignore"] = []byte("*\n")
	for _, user := range users {
		pair, err := nkeys.CreateUser()
		if err != nil {
			return err
		}
		seed, seedErr := pair.Seed()
		public, publicErr := pair.PublicKey()
		if err := errors.Join(seedErr, publicErr); err != nil {
			return err
		}
		files[user+"/nats.nk"], files[user+"/nats-ca.pem"] = seed, files["nats/ca.pem"]
		files["nats/users.conf"] = fmt.Appendf(files["nats/users.conf"], "%s_USER: %q\n", strings.ToUpper(user), public)
	}
	files["operator/nats.nk"], files["operator/nats-ca.pem"] = files["provision/nats.nk"], files["nats/ca.pem"]
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(in(name)), 0o700), os.WriteFile(in(name), content, 0o600)); err != nil {
			return err
		}
	}
	return generateKeys(dir)
}

// generateKeys makes every key for the operator, who replaces and restores them, and gives each service its own.
func generateKeys(dir string) error {
	operator := keys.Dir{Path: filepath.Join(dir, "operator")}
	for _, name := range keys.All {
		file, err := operator.Add(name)
		if err != nil {
			return err
		}
		for _, share := range keys.Shares(name, file) {
			if err := share.CopyTo(dir); err != nil {
				return err
			}
		}
	}
	return os.Remove(operator.Path + ".lock")
}

// certificates returns the NATS servers' certificate, and an authority whose key is
// forgotten: anything else that it signed could join the cluster.
func certificates(hosts []string) (map[string][]byte, error) {
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(caErr, keyErr); err != nil {
		return nil, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(validYears, 0, 0)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "nodgate NATS authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "nodgate NATS"}, NotBefore: from, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		host = strings.TrimSpace(host)
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else if host == "" || strings.ContainsAny(host, ":/ ") {
			return nil, fmt.Errorf("%q is not a host name or an IP address; leave out any scheme and port", host)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	caDER, caErr := x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return map[string][]byte{
		"nats/ca.pem":   pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: caDER}),
		"nats/cert.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leafDER}),
		"nats/key.pem":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, errors.Join(caErr, leafErr, keyErr)
}
