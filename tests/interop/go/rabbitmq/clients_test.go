package rabbitmq

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"graymq/interop/internal/rig"
)

var marked = amqp.Table{"grayFlag": "true"}

// open opens a channel on a new connection. The address may have an account and a virtual host.
func open(t *testing.T, address string) *amqp.Channel {
	t.Helper()
	connection, err := amqp.Dial("amqp://" + address)
	require.NoError(t, err)
	return channelOf(t, connection)
}

func channelOf(t *testing.T, connection *amqp.Connection) *amqp.Channel {
	t.Helper()
	t.Cleanup(func() { _ = connection.Close() })
	channel, err := connection.Channel()
	require.NoError(t, err)
	return channel
}

func declare(t *testing.T, channel *amqp.Channel, queue string, arguments amqp.Table) string {
	t.Helper()
	_, err := channel.QueueDeclare(queue, true, false, false, false, arguments)
	require.NoError(t, err)
	return queue
}

// send publishes to a queue with confirms, and returns the bodies.
func send(t *testing.T, channel *amqp.Channel, queue string, count int, headers amqp.Table) []string {
	t.Helper()
	require.NoError(t, channel.Confirm(false))
	var bodies []string
	var confirms []*amqp.DeferredConfirmation
	for range count {
		body := rig.Unique("message")
		message := amqp.Publishing{Body: []byte(body), Headers: headers, DeliveryMode: amqp.Persistent}
		confirm, err := channel.PublishWithDeferredConfirm("", queue, false, false, message)
		require.NoError(t, err)
		bodies, confirms = append(bodies, body), append(confirms, confirm)
	}
	for _, confirm := range confirms {
		require.True(t, confirm.Wait())
	}
	return bodies
}

// laneQueueExists asks RabbitMQ itself.
func laneQueueExists(t require.TestingT, queue string) bool {
	connection, err := amqp.Dial("amqp://" + broker.Address)
	require.NoError(t, err)
	defer connection.Close()
	channel, err := connection.Channel()
	require.NoError(t, err)
	_, err = channel.QueueDeclarePassive(queue+".lane.gray", true, false, false, false, nil)
	if err != nil {
		require.ErrorContains(t, err, "NOT_FOUND")
	}
	return err == nil
}

func subscribe(t *testing.T, channel *amqp.Channel, queue string) <-chan amqp.Delivery {
	t.Helper()
	require.NoError(t, channel.Qos(10, 0, false))
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	require.NoError(t, err)
	return deliveries
}

// consume acknowledges all that the channel gets from the queue.
func consume(t *testing.T, channel *amqp.Channel, queue string) *rig.List {
	t.Helper()
	got, deliveries := &rig.List{}, subscribe(t, channel, queue)
	go func() {
		for delivery := range deliveries {
			got.Add(string(delivery.Body))
			_ = delivery.Ack(false)
		}
	}()
	return got
}

// refusal subscribes, which must fail, and returns the reason.
func refusal(t *testing.T, channel *amqp.Channel, queue string, arguments amqp.Table) string {
	t.Helper()
	require.NoError(t, channel.Qos(10, 0, false))
	_, err := channel.Consume(queue, "", false, false, false, false, arguments)
	require.Error(t, err)
	return err.Error()
}
