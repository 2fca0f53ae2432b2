package billing

import (
	"fmt"
	"sync"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"graymq/graymqtest"
)

func init() { rlog.SetLogLevel("fatal") }

// deploy starts an instance in a lane, which notes its orders in billed.
func deploy(t *testing.T, graymq *graymqtest.Broker, lane string, billed *sync.Map) {
	// Clients of one instance name would share their id and their name server.
	client, err := Start(graymq.NamesrvAddr(lane), t.Name()+lane, func(order string) { billed.Store(order, lane) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Shutdown() })
	graymq.AwaitMembers("billing", lane, 1)
}

var options = graymqtest.Options{Topics: []string{"Orders"}, Groups: []string{"billing"}}

func TestABadOrderIsRetriedAndThenGivenUp(t *testing.T) {
	graymq := graymqtest.Start(t, options)
	deploy(t, graymq, "normal", &sync.Map{})
	graymq.Send(graymqtest.NewMessage{Topic: "Orders", Body: "garbage"})
	if dead := graymq.RetryUntilDeadLetters("billing", 1); dead[0].Body != "garbage" {
		t.Errorf("the dead letters are %v", dead)
	}
}

func TestACanaryIsReleasedAndNoOrderIsLost(t *testing.T) {
	graymq, billed := graymqtest.Start(t, options), &sync.Map{}
	deploy(t, graymq, "normal", billed)
	graymq.StartRelease("billing", 50)
	deploy(t, graymq, "gray", billed)
	for n := range 100 {
		graymq.Send(graymqtest.NewMessage{Topic: "Orders", Body: fmt.Sprint("order ", n), Key: fmt.Sprint("user-", n)})
	}
	graymq.AwaitDrained("billing", "")
	graymq.AwaitVerdict("billing", "healthy")
	graymq.FinishRelease("billing")
	for n := range 100 {
		if _, ok := billed.Load(fmt.Sprint("order ", n)); !ok {
			t.Errorf("order %d is lost", n)
		}
	}
}
