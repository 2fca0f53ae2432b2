// Package kafka drives `graymq gateway kafka` in front of two real brokers. Start it with ../../run.
//
// The tests share the brokers. The one that kills a broker does not call t.Parallel.
package kafka

import (
	"errors"
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"graymq/interop/internal/rig"
)

var (
	first, second *rig.Node
	certificates  string
)

func TestMain(m *testing.M) {
	if os.Getenv("GRAYMQ_BIN") == "" {
		log.Fatal("no GRAYMQ_BIN: use tests/interop/run")
	}
	var err error
	if certificates, err = rig.MakeCertificates(); err != nil {
		log.Fatal(err)
	}
	settings, err := brokerSettings()
	if err != nil {
		log.Fatal(err)
	}
	if first, err = rig.StartNode("kafka", settings, nil); err != nil {
		log.Fatal(err)
	}
	defer first.Kill()
	if second, err = rig.StartNode("kafka", settings, first); err != nil {
		log.Fatal(err)
	}
	defer second.Kill()
	m.Run()
}

func brokerSettings() (string, error) {
	key, keyErr := os.ReadFile(certificates + "/server.key")
	certificate, certificateErr := os.ReadFile(certificates + "/server.pem")
	store := certificates + "/store.pem"
	return strings.Join([]string{
		"offsets.topic.replication.factor=2", "transaction.state.log.replication.factor=2",
		"broker.session.timeout.ms=6000", "broker.heartbeat.interval.ms=500",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + store, "sasl.enabled.mechanisms=PLAIN",
		"listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule " +
			`required user_gateway="secret" user_billing="secret";`,
	}, "\n") + "\n", errors.Join(keyErr, certificateErr, os.WriteFile(store, slices.Concat(key, certificate), 0o600))
}

func startGateway(t *testing.T, upstream string, flags ...string) *rig.Gateway {
	t.Helper()
	return rig.StartGateway(t, "kafka", upstream, append(flags, "--set", "gatewayPortStep=1")...)
}
