package client

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

	"github.com/mandat/mandat/internal/text/textfile"
)

const maxBundleBytes = 4 << 20

// Trusting returns a new transport like [Transport] that also trusts the
// certificates in these PEM files. An empty path adds none.
func Trusting(paths ...string) (*http.Transport, error) {
	transport := Transport.(*http.Transport).Clone()
	var roots *x509.CertPool
	for _, path := range paths {
		if path == "" {
			continue
		}
		pem, err := textfile.Read(path, maxBundleBytes)
		if err != nil {
			return nil, err
		}
		if roots == nil {
			if roots, err = x509.SystemCertPool(); err != nil {
				roots = x509.NewCertPool()
			}
			transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
		}
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	return transport, nil
}
