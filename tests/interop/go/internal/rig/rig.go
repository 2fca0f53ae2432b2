// Package rig has what the tests of the gateways for RabbitMQ and for Kafka share.
package rig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// Patience is how long a test waits before it fails.
	Patience = 90 * time.Second
	poll     = 50 * time.Millisecond
)

var serial atomic.Int64

// Eventually waits until check has no failed assertion.
func Eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, poll)
}

// Unique makes a name or a body that no other has.
func Unique(stem string) string { return fmt.Sprintf("%s.%d", stem, serial.Add(1)) }

// List collects bodies from another goroutine.
type List struct {
	lock   sync.Mutex
	bodies []string
}

func (l *List) Add(body string) {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.bodies = append(l.bodies, body)
}

func (l *List) All() []string {
	l.lock.Lock()
	defer l.lock.Unlock()
	return slices.Clone(l.bodies)
}

// Await waits until it has these bodies, and maybe others.
func (l *List) Await(t *testing.T, bodies []string) {
	t.Helper()
	Eventually(t, func(c *assert.CollectT) { assert.Subset(c, l.All(), bodies) })
}

// AwaitExactly waits until it has these bodies, which must be all that it has, in this order.
func (l *List) AwaitExactly(t *testing.T, bodies ...[]string) {
	t.Helper()
	l.Await(t, slices.Concat(bodies...))
	require.Equal(t, slices.Concat(bodies...), l.All())
}

// MakeCertificates returns a folder with ca.pem, and with server.pem and server.key for localhost.
func MakeCertificates() (string, error) {
	folder, err := os.MkdirTemp("", "certificates")
	if err != nil {
		return "", err
	}
	for _, arguments := range []string{
		"-subj /CN=issuer -keyout ca.key -out ca.pem",
		"-subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key " +
			"-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false",
	} {
		command := exec.Command("openssl", strings.Fields("req -x509 -newkey rsa:2048 -nodes -days 2 "+arguments)...)
		command.Dir = folder
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%w: %s", err, output)
		}
	}
	return folder, nil
}

// TLS has the flags of a gateway that insists on TLS on both sides, and the settings of its client.
func TLS(t *testing.T, certificates string) ([]string, *tls.Config) {
	var flags []string
	for _, setting := range []string{
		"useTLS=true", "tls.client.authServer=true", "tls.client.trustCertPath=" + certificates + "/ca.pem",
		"tls.server.mode=enforcing", "tls.server.certPath=" + certificates + "/server.pem",
		"tls.server.keyPath=" + certificates + "/server.key",
	} {
		flags = append(flags, "--set", setting)
	}
	issuer, err := os.ReadFile(filepath.Join(certificates, "ca.pem"))
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(issuer))
	return flags, &tls.Config{RootCAs: trusted, ServerName: "localhost"}
}
