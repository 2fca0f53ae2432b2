package rabbitmq

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// service is a process of the Go service or of the Spring service.
type service struct {
	t          *testing.T
	process    *exec.Cmd
	input      io.Writer
	answers    chan string
	got, again list
}

func startService(t *testing.T, program []string, address, queue string) *service {
	t.Helper()
	s := &service{t: t, answers: make(chan string, 1)}
	s.process = exec.Command(program[0], slices.Concat(program[1:], []string{address, queue})...)
	log, err := os.CreateTemp("", queue+"-*.log")
	require.NoError(t, err)
	defer log.Close()
	s.process.Stderr = log
	s.input, err = s.process.StdinPipe()
	require.NoError(t, err)
	output, err := s.process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.process.Start())
	t.Cleanup(s.kill)
	go func() {
		defer close(s.answers)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			switch event, body, _ := strings.Cut(lines.Text(), " "); event {
			case "again":
				s.again.add(body)
				s.got.add(body)
			case "got":
				s.got.add(body)
			default:
				s.answers <- event
			}
		}
	}()
	return s
}

func (s *service) kill() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

func (s *service) ask(words ...string) string {
	fmt.Fprintln(s.input, strings.Join(words, " "))
	return <-s.answers
}

// send publishes messages that must be confirmed, and returns their bodies.
func (s *service) send(stem string, count int, flag ...string) []string {
	s.t.Helper()
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = unique(stem)
		require.Equal(s.t, "confirmed", s.ask(append([]string{"send", bodies[i]}, flag...)...))
	}
	return bodies
}

// team runs the old build and the canary of one service. A body says whether it is marked.
type team struct {
	t           *testing.T
	g           *gateway
	program     []string
	queue       string
	old, canary *service
	// All that was confirmed during the kills.
	plain, marked list
}

func (m *team) sendPlain(count int) []string  { return m.old.send("plain", count) }
func (m *team) sendMarked(count int) []string { return m.old.send("marked", count, "true") }

func (m *team) startCanary() {
	m.canary = startService(m.t, m.program, m.g.gray, m.queue)
	m.g.awaitMembers(m.queue, 2)
}

// leaveUnread kills a canary that has a backlog, and returns the backlog.
func (m *team) leaveUnread() []string {
	m.g.ctl("wait", m.queue, "--drained")
	require.Equal(m.t, "stalled", m.canary.ask("stall"))
	unread := m.sendMarked(30)
	m.old.got.await(m.t, m.sendPlain(1))
	m.g.awaitLag(m.queue, len(unread))
	assert.Contains(m.t, m.g.run(m.t, 1, "gray", "rollback", m.queue), "still has members")
	m.canary.kill()
	m.g.awaitMembers(m.queue, 1)
	return unread
}

// keepSending sends until stop is closed, and notes what was confirmed.
func (m *team) keepSending(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(10 * time.Millisecond):
		}
		if body := unique("plain"); m.old.ask("send", body) == "confirmed" {
			m.plain.add(body)
		}
		if body := unique("marked"); m.old.ask("send", body, "true") == "confirmed" {
			m.marked.add(body)
		}
	}
}

func (m *team) awaitTraffic() {
	goal := len(m.marked.all()) + 20
	eventually(m.t, func(c *assert.CollectT) { assert.Greater(c, len(m.marked.all()), goal) })
}

func withStem(stem string, bodies []string) []string {
	return slices.DeleteFunc(bodies, func(body string) bool { return !strings.HasPrefix(body, stem) })
}

// Both services take each step together, since the switch and the kills affect both.
func TestServicesGoThroughReleases(t *testing.T) {
	goService := filepath.Join(t.TempDir(), "service")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", goService, "./service").CombinedOutput()
	require.NoError(t, err, "%s", output)
	const built = "../../java/amqp/target/"
	springService := []string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", built + "classes:" + built + "dependency/*",
		"io.graymq.interop.amqp.Service",
	}
	g := startGateway(t, broker.address)
	teams := []*team{
		{t: t, g: g, program: []string{goService}, queue: unique("go.orders")},
		{t: t, g: g, program: springService, queue: unique("spring:orders")},
	}
	each := func(step string, take func(m *team)) {
		for _, m := range teams {
			t.Logf("%s: %s", m.queue, step)
			take(m)
		}
	}

	each("without a canary, marks fall back in order", func(m *team) {
		m.old = startService(t, m.program, g.normal, m.queue)
		g.awaitMembers(m.queue, 1)
		m.old.got.awaitExactly(t, m.sendMarked(5), m.sendPlain(5), m.sendMarked(5))
		require.False(t, laneQueueExists(t, m.queue))
	})
	each("a strict lane waits for its canary", func(m *team) {
		g.ctl("gray", "strict", m.queue)
		before, waiting := m.old.got.all(), m.sendMarked(20)
		m.old.got.awaitExactly(t, before, m.sendPlain(5))
		g.awaitFinding("the lane is strict and has no member")
		m.startCanary()
		m.canary.got.awaitExactly(t, waiting, m.canary.send("marked", 5))
	})

	g.ctl("gray", "switch", "off")
	each("with the switch off, both builds share all messages", func(m *team) {
		before := slices.Concat(m.old.got.all(), m.canary.got.all())
		plain, marks := m.sendPlain(20), m.sendMarked(20)
		eventually(t, func(c *assert.CollectT) {
			assert.ElementsMatch(c, slices.Concat(before, plain, marks), slices.Concat(m.old.got.all(), m.canary.got.all()))
		})
		require.NotEmpty(t, withStem("plain", m.canary.got.all()))
		require.NotSubset(t, m.canary.got.all(), marks)
	})
	g.ctl("gray", "switch", "on")
	seen := map[*service]int{}
	each("with the switch on again, nothing has been requeued", func(m *team) {
		m.old.got.awaitExactly(t, m.old.got.all(), m.sendPlain(10))
		m.canary.got.awaitExactly(t, m.canary.got.all(), m.sendMarked(10))
		require.Empty(t, slices.Concat(m.old.again.all(), m.canary.again.all()))
		seen[m.old], seen[m.canary] = len(m.old.got.all()), len(m.canary.got.all())
	})

	stop, senders := make(chan struct{}), sync.WaitGroup{}
	each("traffic flows", func(m *team) {
		senders.Add(1)
		go func() {
			defer senders.Done()
			m.keepSending(stop)
		}()
		m.awaitTraffic()
	})
	g.kill()
	g.start()
	each("after a kill of the gateway", (*team).awaitTraffic)
	broker.kill()
	require.NoError(t, broker.start())
	each("after a kill of RabbitMQ", (*team).awaitTraffic)
	close(stop)
	senders.Wait()
	each("all that was confirmed has reached its own lane", func(m *team) {
		m.old.got.await(t, m.plain.all())
		m.canary.got.await(t, m.marked.all())
		require.Empty(t, withStem("marked", m.old.got.all()[seen[m.old]:]))
		require.Empty(t, withStem("plain", m.canary.got.all()[seen[m.canary]:]))
		g.ctl("gray", "strict", m.queue, "--off")
	})

	each("a killed canary's backlog falls back by itself", func(m *team) {
		m.old.got.await(t, m.leaveUnread())
	})
	each("a rollback hands the backlog over", func(m *team) {
		m.startCanary()
		g.ctl("gray", "strict", m.queue)
		unread := m.leaveUnread()
		assert.Contains(t, g.run(t, 1, "gray", "rollback", m.queue), "is strict")
		g.ctl("gray", "strict", m.queue, "--off")
		g.ctl("gray", "rollback", m.queue)
		m.old.got.await(t, unread)
	})
	each("a promoted canary gets everything", func(m *team) {
		m.startCanary()
		drained := m.sendMarked(20)
		m.old.got.await(t, m.sendPlain(1))
		g.ctl("gray", "promote", m.queue)
		g.ctl("wait", m.queue, "--drained")
		m.old.kill()
		g.awaitMembers(m.queue, 1)
		m.canary.got.awaitExactly(t, drained, m.canary.send("plain", 5, "false"), m.canary.send("marked", 5))
		require.Empty(t, m.canary.again.all())
	})
	each("no lane queue is left", func(m *team) {
		eventually(t, func(c *assert.CollectT) { assert.False(c, laneQueueExists(c, m.queue)) })
	})
}
