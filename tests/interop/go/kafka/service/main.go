// Command service is the rig.Service on franz-go, whose assignor is cooperative.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	name := os.Args[2]
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.DefaultProduceTopic(name), kgo.ConsumeTopics(name),
		kgo.ConsumerGroup(name), kgo.AutoCommitInterval(200*time.Millisecond), kgo.HeartbeatInterval(500*time.Millisecond),
		kgo.SessionTimeout(10*time.Second), kgo.MetadataMinAge(200*time.Millisecond), kgo.FetchMaxWait(500*time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)))
	if err != nil {
		log.Fatal(err)
	}
	var working sync.Mutex
	go func() {
		for {
			client.PollFetches(context.Background()).EachRecord(func(record *kgo.Record) {
				working.Lock()
				defer working.Unlock()
				fmt.Println("got", string(record.Value))
			})
		}
	}()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if words[0] == "stall" {
			working.Lock()
			fmt.Println("stalled now")
			continue
		}
		record := kgo.KeyStringRecord(words[1], words[1])
		for _, flag := range words[2:] {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: "grayFlag", Value: []byte(flag)})
		}
		if err := client.ProduceSync(context.Background(), record).FirstErr(); err != nil {
			log.Print(err)
			fmt.Println("failed", words[1])
		} else {
			fmt.Println("confirmed", words[1])
		}
	}
}
