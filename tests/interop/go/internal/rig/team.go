package rig

import (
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

// Team runs the old build and the canary of one service. A body says whether it is marked.
type Team struct {
	t           *testing.T
	g           *Gateway
	program     []string
	Name        string
	Old, Canary *Service
	// All that was confirmed during the kills.
	Plain, Marked List
}

// Teams has a team for the Go service in ./service, and one for the Spring service of a Maven module.
func Teams(t *testing.T, g *Gateway, module string) []*Team {
	goService := filepath.Join(t.TempDir(), "service")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", goService, "./service").CombinedOutput()
	require.NoError(t, err, "%s", output)
	built := "../../java/" + module + "/target/"
	springService := []string{
		"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", built + "classes:" + built + "dependency/*",
		"io.graymq.interop." + module + ".Service",
	}
	return []*Team{
		{t: t, g: g, program: []string{goService}, Name: Unique("go.orders")},
		{t: t, g: g, program: springService, Name: Unique("spring.orders")},
	}
}

func (m *Team) StartOld() {
	m.Old = StartService(m.t, m.program, m.g.Normal, m.Name)
	m.g.AwaitMembers(m.Name, 1)
}

func (m *Team) SendPlain(count int) []string  { return m.Old.Send("plain", count) }
func (m *Team) SendMarked(count int) []string { return m.Old.Send("marked", count, "true") }

func (m *Team) StartCanary() {
	m.Canary = StartService(m.t, m.program, m.g.Gray, m.Name)
	m.g.AwaitMembers(m.Name, 2)
}

// LeaveUnread kills a canary that has a backlog, and returns the backlog.
func (m *Team) LeaveUnread() []string {
	m.g.Ctl("wait", m.Name, "--drained")
	require.Equal(m.t, "stalled", m.Canary.Ask("stall"))
	unread := m.SendMarked(30)
	m.Old.Got.Await(m.t, m.SendPlain(1))
	m.g.AwaitLag(m.Name, len(unread))
	assert.Contains(m.t, m.g.Run(m.t, 1, "gray", "rollback", m.Name), "still has members")
	m.Canary.Kill()
	m.g.AwaitMembers(m.Name, 1)
	return unread
}

// StartTraffic makes the teams send until the returned function is called. They note what was confirmed.
func StartTraffic(teams []*Team) func() {
	stop, senders := make(chan struct{}), &sync.WaitGroup{}
	for _, m := range teams {
		senders.Add(1)
		go func() {
			defer senders.Done()
			m.keepSending(stop)
		}()
		m.AwaitTraffic()
	}
	return func() {
		close(stop)
		senders.Wait()
	}
}

func (m *Team) keepSending(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(10 * time.Millisecond):
		}
		if body := Unique("plain"); m.Old.Ask("send", body) == "confirmed" {
			m.Plain.Add(body)
		}
		if body := Unique("marked"); m.Old.Ask("send", body, "true") == "confirmed" {
			m.Marked.Add(body)
		}
	}
}

func (m *Team) AwaitTraffic() {
	goal := len(m.Marked.All()) + 20
	Eventually(m.t, func(c *assert.CollectT) { assert.Greater(c, len(m.Marked.All()), goal) })
}

func WithStem(stem string, bodies []string) []string {
	return slices.DeleteFunc(bodies, func(body string) bool { return !strings.HasPrefix(body, stem) })
}
