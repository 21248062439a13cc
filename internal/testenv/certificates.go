package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate writes a self-signed certificate for the host names, or without any
// for 127.0.0.1, good for a server, a client and as its own CA, and returns the two files.
func Certificate(t testing.TB, hosts ...string) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	if len(hosts) > 0 {
		template.DNSNames, template.IPAddresses = hosts, nil
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	write := func(kind string, data []byte) string {
		path := filepath.Join(t.TempDir(), "tls.pem")
		Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600))
		return path
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", keyBytes)
}
