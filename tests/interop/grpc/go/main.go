// The Go SDK's program. ../README.md says what it does.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	mq "github.com/apache/rocketmq-clients/golang/v5"
	"github.com/apache/rocketmq-clients/golang/v5/credentials"
	protocol "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
)

const (
	topic    = "Orders"
	patience = 30 * time.Second
)

var ctx = context.Background()

func main() {
	config := &mq.Config{
		Endpoint:      os.Getenv("ROCKETMQ_ENDPOINTS"),
		ConsumerGroup: os.Getenv("GROUP"),
		Credentials: &credentials.SessionCredentials{
			AccessKey:    os.Getenv("ACCESS_KEY"),
			AccessSecret: os.Getenv("SECRET_KEY"),
		},
	}
	subscriptions := map[string]*mq.FilterExpression{topic: mq.NewFilterExpression(os.Getenv("TAGS"))}
	switch os.Args[1] {
	case "send":
		send(config)
	case "push":
		push(config, subscriptions)
	default:
		simple(config, subscriptions)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func send(config *mq.Config) {
	checker := &mq.TransactionChecker{Check: func(*mq.MessageView) mq.TransactionResolution { return mq.COMMIT }}
	producer, err := mq.NewProducer(config, mq.WithTopics(topic), mq.WithTransactionChecker(checker))
	must(err)
	producer.SetRequestTimeout(patience)
	must(producer.Start())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		must(sendOne(producer, words[0], words[1], words[2]))
		fmt.Println("sent")
	}
	must(producer.GracefulStop())
}

func sendOne(producer mq.Producer, kind, tag, body string) error {
	message := &mq.Message{Topic: topic, Body: []byte(body)}
	message.SetTag(tag)
	message.SetKeys("order-7")
	message.AddProperty("city", "东莞")
	switch kind {
	case "fifo":
		message.SetMessageGroup("customer-1")
	case "timed", "recalled":
		message.SetDelayTimestamp(time.Now().Add(time.Hour))
	case "commit", "rollback", "undecided":
		transaction := producer.BeginTransaction()
		if _, err := producer.SendWithTransaction(ctx, message, transaction); err != nil || kind == "undecided" {
			return err
		}
		if kind == "commit" {
			return transaction.Commit()
		}
		return transaction.RollBack()
	}
	receipts, err := producer.Send(ctx, message)
	if err == nil && kind == "recalled" {
		_, err = producer.Recall(ctx, topic, receipts[0].RecallHandle)
	}
	return err
}

func handle(message *mq.MessageView) bool {
	body, attempt := string(message.GetBody()), message.GetDeliveryAttempt()
	line, err := json.Marshal(map[string]any{
		"body": body, "attempt": attempt, "tag": message.GetTag(), "keys": message.GetKeys(),
		"city": message.GetProperties()["city"],
	})
	must(err)
	fmt.Println(string(line))
	return body != "flaky" || attempt > 1
}

func push(config *mq.Config, subscriptions map[string]*mq.FilterExpression) {
	listener := &mq.FuncMessageListener{Consume: func(message *mq.MessageView) mq.ConsumerResult {
		if handle(message) {
			return mq.SUCCESS
		}
		return mq.FAILURE
	}}
	consumer, err := mq.NewPushConsumer(config,
		mq.WithPushSubscriptionExpressions(subscriptions), mq.WithPushMessageListener(listener))
	must(err)
	consumer.SetRequestTimeout(patience)
	must(consumer.Start())
	select {}
}

func simple(config *mq.Config, subscriptions map[string]*mq.FilterExpression) {
	consumer, err := mq.NewSimpleConsumer(config,
		mq.WithSimpleSubscriptionExpressions(subscriptions), mq.WithSimpleAwaitDuration(5*time.Second))
	must(err)
	consumer.SetRequestTimeout(patience)
	must(consumer.Start())
	for {
		messages, err := consumer.Receive(ctx, 16, 12*time.Hour)
		// This SDK reports an empty poll as an error.
		var status *mq.ErrRpcStatus
		if errors.As(err, &status) && status.Code == int32(protocol.Code_MESSAGE_NOT_FOUND) {
			continue
		}
		must(err)
		for _, message := range messages {
			if handle(message) {
				must(consumer.Ack(ctx, message))
			} else {
				must(consumer.ChangeInvisibleDuration(message, time.Second))
			}
		}
	}
}
