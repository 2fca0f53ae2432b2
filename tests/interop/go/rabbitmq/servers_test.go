// Package rabbitmq drives `graymq gateway rabbitmq` in front of a real RabbitMQ. Start it with ../../run.
//
// The tests share one node. Those that stop it or block it do not call t.Parallel.
package rabbitmq

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	nodeScript = "../../rabbitmq"
	patience   = 90 * time.Second
	poll       = 50 * time.Millisecond
)

var (
	broker       *node
	certificates string
)

func TestMain(m *testing.M) {
	if os.Getenv("GRAYMQ_BIN") == "" {
		log.Fatal("no GRAYMQ_BIN: use tests/interop/run")
	}
	var err error
	if certificates, err = makeCertificates(); err != nil {
		log.Fatal(err)
	}
	if broker, err = startNode(tlsListener(), nil); err != nil {
		log.Fatal(err)
	}
	defer broker.kill()
	m.Run()
}

// eventually waits until check has no failed assertion.
func eventually(t *testing.T, check func(c *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, poll)
}

// node is one RabbitMQ node.
type node struct {
	folder, address string
	first           *node
	script          *exec.Cmd
	input           io.Closer
}

// startNode starts a node with more settings, in the cluster of first unless that is nil.
func startNode(settings string, first *node) (*node, error) {
	folder, err := os.MkdirTemp("", "node")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(folder, "extra.conf"), []byte(settings), 0o600); err != nil {
		return nil, err
	}
	n := &node{folder: folder, first: first}
	return n, n.start()
}

func (n *node) start() error {
	n.script = exec.Command(nodeScript, "serve", n.folder)
	if n.first != nil {
		n.script.Args = append(n.script.Args, n.first.folder)
	}
	n.script.Stderr = os.Stderr
	input, inputErr := n.script.StdinPipe()
	output, outputErr := n.script.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, n.script.Start()); err != nil {
		return err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	n.input, n.address = input, strings.TrimSpace(line)
	return err
}

// kill sends the node SIGKILL.
func (n *node) kill() {
	_ = n.input.Close()
	_ = n.script.Wait()
}

func (n *node) ctl(t *testing.T, words ...string) string {
	t.Helper()
	output, err := exec.Command(nodeScript, append([]string{"ctl", n.folder}, words...)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// gateway is one test's own gateway. It keeps its ports when it is started again.
type gateway struct {
	t                  *testing.T
	normal, gray, http string
	arguments          []string
	process            *exec.Cmd
}

func startGateway(t *testing.T, upstream string, flags ...string) *gateway {
	t.Helper()
	g := &gateway{t: t, normal: freeAddress(), gray: freeAddress(), http: freeAddress()}
	port := func(address string) string { return strings.TrimPrefix(address, "127.0.0.1:") }
	g.arguments = append([]string{
		"gateway", "rabbitmq", "--upstream", upstream, "--data", t.TempDir(), "--set", "grayGraceMillis=3000",
		"--port", port(g.normal), "--lane", "gray=" + port(g.gray), "--http-port", port(g.http),
	}, flags...)
	g.start()
	t.Cleanup(g.kill)
	return g
}

func (g *gateway) start() {
	g.t.Helper()
	g.process = exec.Command(os.Getenv("GRAYMQ_BIN"), g.arguments...)
	g.process.Stderr = logWriter{g.t, "gateway"}
	require.NoError(g.t, g.process.Start())
	eventually(g.t, func(c *assert.CollectT) { assert.Equal(c, "ok\n", g.get(c, "/healthz")) })
}

func (g *gateway) kill() {
	_ = g.process.Process.Kill()
	_ = g.process.Wait()
}

func (g *gateway) get(t require.TestingT, path string) string {
	response, err := http.Get("http://" + g.http + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func (g *gateway) getJSON(t require.TestingT, path string, answer any) {
	require.NoError(t, json.Unmarshal([]byte(g.get(t, path)), answer))
}

// run runs an operating command that must end with this status, and returns its output.
func (g *gateway) run(t require.TestingT, status int, words ...string) string {
	command := exec.Command(os.Getenv("GRAYMQ_BIN"), append(words, "--server", "http://"+g.http)...)
	output, _ := command.CombinedOutput()
	require.Equal(t, status, command.ProcessState.ExitCode(), "graymq %v: %s", words, output)
	return string(output)
}

func (g *gateway) ctl(words ...string) string { return g.run(g.t, 0, words...) }

func (g *gateway) awaitMembers(queue string, members int) {
	g.ctl("wait", queue, "--members", fmt.Sprint(members), "--timeout", fmt.Sprint(patience.Seconds()))
}

// awaitFinding waits until `graymq doctor` fails with this text.
func (g *gateway) awaitFinding(text string) {
	g.t.Helper()
	eventually(g.t, func(c *assert.CollectT) { assert.Contains(c, g.run(c, 1, "doctor"), text) })
}

func (g *gateway) awaitHealth() {
	g.t.Helper()
	eventually(g.t, func(c *assert.CollectT) { g.run(c, 0, "doctor") })
}

// awaitLag waits until the gray lane of the queue has this lag.
func (g *gateway) awaitLag(queue string, lag int) {
	g.t.Helper()
	type lane struct {
		Lane string
		Owed int
	}
	eventually(g.t, func(c *assert.CollectT) {
		var status struct{ Lanes []lane }
		g.getJSON(c, "/api/v1/groups/"+queue, &status)
		assert.Contains(c, status.Lanes, lane{"gray", lag})
	})
}

func freeAddress() string {
	port, err := exec.Command(nodeScript, "free-port").Output()
	if err != nil {
		log.Fatal(err)
	}
	return net.JoinHostPort("127.0.0.1", strings.TrimSpace(string(port)))
}

// logWriter puts what a process prints into the test's log.
type logWriter struct {
	t    *testing.T
	name string
}

func (w logWriter) Write(text []byte) (int, error) {
	w.t.Logf("%s: %s", w.name, text)
	return len(text), nil
}
