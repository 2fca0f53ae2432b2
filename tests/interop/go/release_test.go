package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var (
	oldBuild = tagsByTopic{topic: "paid || created"}
	newBuild = tagsByTopic{topic: "paid || shipped"}
)

// traffic starts to send 50 messages a second with this tag. The function that it returns stops that, and
// returns their bodies.
func (g *graymq) traffic(tag string) func() []string {
	client := g.sender(normal)
	var sent []string
	var failure error
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for failure == nil {
			select {
			case <-stopping:
				return
			case <-time.After(20 * time.Millisecond):
				body := unique(tag)
				message := primitive.NewMessage(topic, []byte(body)).WithTag(tag).WithKeys([]string{body})
				_, failure = client.SendSync(context.Background(), message)
				sent = append(sent, body)
			}
		}
	}()
	stop := sync.OnceValue(func() []string {
		close(stopping)
		<-stopped
		must(g.t, failure)
		return sent
	})
	g.t.Cleanup(func() { stop() })
	return stop
}

// release runs a release command that must succeed.
func (g *graymq) release(command string, arguments ...string) {
	g.t.Helper()
	_, err := g.command(append([]string{"release", command, group}, arguments...)...)
	must(g.t, err)
}

func (g *graymq) awaitVerdict(verdict string, flags ...string) {
	g.t.Helper()
	eventually(g.t, func() error {
		output, _ := g.command(append([]string{"release", "check", group, "--json"}, flags...)...)
		if !strings.Contains(output, `"`+verdict+`"`) {
			return fmt.Errorf("the verdict is not %s: %s", verdict, output)
		}
		return nil
	})
}

// awaitWork waits until the member has consumed one more message with this tag.
func (m *member) awaitWork(tag string) {
	m.t.Helper()
	before := len(m.consumed())
	eventually(m.t, func() error {
		if slices.ContainsFunc(m.consumed()[before:], func(body string) bool { return strings.HasPrefix(body, tag) }) {
			return nil
		}
		return errors.New("no message came with the tag " + tag)
	})
}

// expectAmong waits until each body has been consumed by one of the members.
func expectAmong(t *testing.T, wanted []string, members ...*member) {
	t.Helper()
	eventually(t, func() error {
		missing := wanted
		for _, m := range members {
			missing = without(missing, m.consumed())
		}
		if len(missing) > 0 {
			return fmt.Errorf("%d of %d messages are missing: %.40q", len(missing), len(wanted), missing)
		}
		return nil
	})
}

// All instances use one address. The producers move from the tag "created" to "shipped" on the way.
func TestARollingReleaseChangesATagAndLosesNothing(t *testing.T) {
	g := serve(t)
	old1, old2 := g.join(normal, oldBuild), g.join(normal, oldBuild)
	stopPaid, stopCreated := g.traffic("paid"), g.traffic("created")
	old2.awaitWork("created")

	g.release("start", "--weight", "25")
	new1 := g.join(normal, newBuild)
	stopShipped := g.traffic("shipped")
	new1.awaitWork("paid")

	old1.stop()
	new2 := g.join(normal, newBuild)
	g.release("weight", "50")
	new2.awaitWork("shipped")
	expectAmong(t, stopCreated(), old1, old2)

	g.release("weight", "75")
	g.awaitVerdict("healthy")
	g.release("finish")
	old2.stop()
	new1.awaitWork("paid")
	new2.awaitWork("shipped")

	expectAmong(t, stopPaid(), old1, old2, new1, new2)
	expectAmong(t, stopShipped(), new1, new2)
}

func TestAnAbortedReleaseGivesAHungCanarysMessagesToStable(t *testing.T) {
	g := serve(t)
	old1, old2 := g.join(normal, oldBuild), g.join(normal, oldBuild)
	stopPaid, stopCreated := g.traffic("paid"), g.traffic("created")
	old2.awaitWork("paid")

	g.release("start", "--weight", "50")
	testIsOver := make(chan struct{})
	defer close(testIsOver)
	g.joinWith(func(*primitive.MessageExt) consumer.ConsumeResult {
		<-testIsOver
		return consumer.ConsumeSuccess
	}, normal, group, newBuild)
	old1.stop()
	// From the next weight on, no message has the tag that the canary drops. So only its lag is unhealthy.
	created := stopCreated()
	g.release("weight", "60")
	g.awaitVerdict("unhealthy", "--max-lag", "1s")

	g.release("abort")
	old2.awaitWork("paid")
	expectAmong(t, append(stopPaid(), created...), old1, old2)
}
