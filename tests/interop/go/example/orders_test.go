// Package example is a test that uses no kit. It runs under `graymq run`.
package example

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

func graymq(t *testing.T, words ...string) string {
	output, err := exec.Command("graymq", words...).CombinedOutput()
	if err != nil {
		t.Fatalf("graymq %v: %v: %s", words, err, output)
	}
	return string(output)
}

func TestAnOrderIsStoredOnceThoughItsFirstConnectionBreaks(t *testing.T) {
	graymq(t, "reset")
	graymq(t, "fault", "add", "send", "--disconnect", "--times", "1")

	checkout, err := rocketmq.NewProducer(producer.WithNameServer([]string{os.Getenv("NAMESRV_ADDR")}))
	if err == nil {
		err = checkout.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer checkout.Shutdown()
	if _, err := checkout.SendSync(context.Background(), primitive.NewMessage("Orders", []byte("one tea"))); err != nil {
		t.Fatal(err)
	}

	if stored := graymq(t, "peek", "Orders"); strings.Count(stored, "one tea") != 1 {
		t.Errorf("Orders has:\n%s", stored)
	}
}
