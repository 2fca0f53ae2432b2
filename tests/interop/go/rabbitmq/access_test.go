package rabbitmq

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// brokerTLS is where the shared node accepts TLS.
var brokerTLS = freeAddress()

// makeCertificates returns a folder with ca.pem, and with server.pem and server.key for localhost.
func makeCertificates() (string, error) {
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

func tlsListener() string {
	return fmt.Sprintf("listeners.ssl.1 = %s\nssl_options.cacertfile = %[2]s/ca.pem\n"+
		"ssl_options.certfile = %[2]s/server.pem\nssl_options.keyfile = %[2]s/server.key\n", brokerTLS, certificates)
}

func TestTLSWorksOnBothSides(t *testing.T) {
	t.Parallel()
	var flags []string
	for _, setting := range []string{
		"useTLS=true", "tls.client.authServer=true", "tls.client.trustCertPath=" + certificates + "/ca.pem",
		"tls.server.mode=enforcing", "tls.server.certPath=" + certificates + "/server.pem",
		"tls.server.keyPath=" + certificates + "/server.key",
	} {
		flags = append(flags, "--set", setting)
	}
	g := startGateway(t, strings.Replace(brokerTLS, "127.0.0.1", "localhost", 1), flags...)
	issuer, err := os.ReadFile(filepath.Join(certificates, "ca.pem"))
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(issuer))
	secure := func(address string) *amqp.Channel {
		connection, err := amqp.DialTLS("amqps://"+address, &tls.Config{RootCAs: trusted, ServerName: "localhost"})
		require.NoError(t, err)
		return channelOf(t, connection)
	}
	queue := declare(t, secure(g.normal), unique("orders"), nil)
	old, canary := consume(t, secure(g.normal), queue), consume(t, secure(g.gray), queue)
	canary.awaitExactly(t, send(t, secure(g.gray), queue, 50, nil))
	old.awaitExactly(t, send(t, secure(g.normal), queue, 50, nil))

	_, err = amqp.Dial("amqp://" + g.normal)
	require.Error(t, err)
	g.awaitFinding("it does not use TLS, and tls.server.mode is enforcing")
	// The broker's certificate does not have this name.
	startGateway(t, brokerTLS, flags...).awaitFinding("certificate not valid for name")
}

func TestLoginsAndPermissionsAreRabbitMQs(t *testing.T) {
	t.Parallel()
	g, direct := startGateway(t, broker.address), open(t, broker.address)
	queue, user := declare(t, direct, unique("orders"), nil), unique("billing")
	broker.ctl(t, "add_user", user, "secret")
	broker.ctl(t, "set_permissions", user, "", "", "^"+queue+"$")
	account := user + ":secret@"

	_, err := amqp.Dial("amqp://" + user + ":wrong@" + g.gray)
	require.ErrorIs(t, err, amqp.ErrCredentials)
	old := consume(t, open(t, account+g.normal), queue)
	assert.Contains(t, refusal(t, open(t, account+g.gray), queue, nil), "access to queue '"+queue+".lane.gray'")
	// A canary that was refused has no claim.
	old.awaitExactly(t, send(t, direct, queue, 10, marked))
	eventually(t, func(c *assert.CollectT) { assert.False(c, laneQueueExists(c, queue)) })

	// Moves need no permission of the consumer.
	broker.ctl(t, "set_permissions", user, "", "", "^"+queue+`(\.lane\..+)?$`)
	consume(t, open(t, account+g.gray), queue).awaitExactly(t, send(t, direct, queue, 10, marked))
}

func TestOnlyTheGatewaysVirtualHostHasLanes(t *testing.T) {
	t.Parallel()
	vhost := unique("shop")
	broker.ctl(t, "add_vhost", vhost)
	broker.ctl(t, "set_permissions", "-p", vhost, "guest", ".*", ".*", ".*")
	g := startGateway(t, broker.address, "--vhost", vhost)
	inside, outside := open(t, g.normal+"/"+vhost), open(t, g.normal)
	queue := declare(t, outside, declare(t, inside, unique("orders"), nil), nil)
	consume(t, inside, queue)
	consume(t, open(t, g.gray+"/"+vhost), queue).awaitExactly(t, send(t, inside, queue, 5, marked))
	consume(t, outside, queue).awaitExactly(t, send(t, outside, queue, 5, marked))

	_, err := amqp.Dial("amqp://" + g.gray)
	require.Error(t, err)
	g.awaitFinding("only virtual host " + vhost + ` has lanes here, not "/"`)
}

func TestAStreamPassesOnlyOnNormalsPort(t *testing.T) {
	t.Parallel()
	g, direct := startGateway(t, broker.address), open(t, broker.address)
	stream := declare(t, direct, unique("events"), amqp.Table{"x-queue-type": "stream"})
	for _, arguments := range []amqp.Table{nil, {"x-stream-offset": "first"}} {
		assert.Contains(t, refusal(t, open(t, g.gray), stream, arguments), "a stream has no lanes")
	}
	assert.Contains(t, g.run(t, 1, "gray", "strict", stream), "a stream has no lanes")
	g.awaitFinding("a stream has no lanes")
	consume(t, open(t, g.normal), stream).awaitExactly(t, send(t, direct, stream, 5, marked))
}

func TestAMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	g := startGateway(t, broker.address)
	channel := open(t, g.normal)
	queue := declare(t, channel, unique("orders"), nil)
	old := consume(t, channel, queue)
	for frame, cause := range map[string]string{
		"\x09\x00\x01\x00\x00\x00\x00\xce":                 "unknown type",
		"\x01\x00\x01\xff\xff\xff\xff":                     "over the limit",
		"\x08\x00\x00\x00\x00\x00\x00\x00":                 "does not end where its size says",
		"\x01\x00\x01\x00\x00\x00\x04\x00\x3c\x00\x14\xce": "fields cannot be read",
		"\x03\x00\x01\x00\x00\x00\x01x\xce":                "out of order",
	} {
		var socket net.Conn
		connection, err := amqp.DialConfig("amqp://"+g.gray, amqp.Config{
			Dial: func(network, address string) (_ net.Conn, err error) {
				socket, err = net.Dial(network, address)
				return socket, err
			},
		})
		require.NoError(t, err)
		channelOf(t, connection)
		closed := connection.NotifyClose(make(chan *amqp.Error, 1))
		_, err = io.WriteString(socket, frame)
		require.NoError(t, err)
		select {
		case reason := <-closed:
			assert.ErrorContains(t, reason, cause)
		case <-time.After(patience):
			t.Fatalf("%q did not close its connection", frame)
		}
	}
	old.awaitExactly(t, send(t, channel, queue, 5, marked))
}
