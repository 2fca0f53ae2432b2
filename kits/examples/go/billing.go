// Package billing is the service under test, on the official client. It knows nothing of graymq.
package billing

import (
	"context"
	"strings"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

// Start consumes orders, and passes each to bill.
func Start(nameServer, instance string, bill func(order string)) (rocketmq.PushConsumer, error) {
	client, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{nameServer}),
		consumer.WithGroupName("billing"), consumer.WithInstance(instance), consumer.WithMaxReconsumeTimes(3))
	if err != nil {
		return nil, err
	}
	listener := func(_ context.Context, batch ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		order := string(batch[0].Body)
		if !strings.HasPrefix(order, "order") {
			return consumer.ConsumeRetryLater, nil
		}
		bill(order)
		return consumer.ConsumeSuccess, nil
	}
	if err := client.Subscribe("Orders", consumer.MessageSelector{}, listener); err != nil {
		return nil, err
	}
	return client, client.Start()
}
