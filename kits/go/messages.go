package graymqtest

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// NewMessage is a message for [Broker.Send]. Only its topic is needed.
type NewMessage struct {
	Topic, Body, Tag, Key string
	Properties            map[string]string
	// Lane is the lane of the producer that it is to come from, which marks it.
	Lane string
	// Delay makes it a timed message.
	Delay time.Duration
}

// Message is a message that the broker has stored. The property GRAY_LANE is its mark.
type Message struct {
	ID, Body, Tag  string
	Keys           []string
	Properties     map[string]string
	ReconsumeTimes int `json:"reconsume_times"`
}

// storedMessage is a message in the API, which has a binary body in a field of its own.
type storedMessage struct {
	Message
	BinaryBody []byte `json:"body_base64"`
}

func (m storedMessage) plain() Message {
	m.Body += string(m.BinaryBody)
	return m.Message
}

// Send stores a message as a producer would, and returns its id.
func (b *Broker) Send(m NewMessage) string {
	b.t.Helper()
	body := object{"body_base64": base64.StdEncoding.EncodeToString([]byte(m.Body))}.with("tag", m.Tag).with("lane", m.Lane)
	if m.Key != "" {
		body["keys"] = []string{m.Key}
	}
	if m.Properties != nil {
		body["properties"] = m.Properties
	}
	if m.Delay != 0 {
		body["delay_millis"] = m.Delay.Milliseconds()
	}
	var sent struct{ ID string }
	b.call(http.MethodPost, topicPath(m.Topic, "messages"), body, &sent)
	return sent.ID
}

// Messages returns all of a topic's messages, oldest first. It does not consume them.
func (b *Broker) Messages(topic string) []Message {
	b.t.Helper()
	var all []Message
	for from := new(uint64); from != nil; {
		var page struct {
			Messages []storedMessage
			Next     *uint64
		}
		b.call(http.MethodGet, topicPath(topic, fmt.Sprint("messages?limit=1000&from=", *from)), nil, &page)
		for _, m := range page.Messages {
			all = append(all, m.plain())
		}
		from = page.Next
	}
	return all
}

// DeadLetters returns the messages that have run out of retries, which may be none.
func (b *Broker) DeadLetters(group string) []Message {
	b.t.Helper()
	return b.Messages("%DLQ%" + group)
}

// AwaitMessage waits until the topic has a message with this key, or any if key is empty, and returns the oldest one.
func (b *Broker) AwaitMessage(topic, key string) Message {
	b.t.Helper()
	var found storedMessage
	b.wait(topicPath(topic, "wait"), object{}.with("key", key), &found)
	return found.plain()
}

// AwaitMessageFunc waits until the topic has a message that isWanted accepts, and returns the oldest one.
func (b *Broker) AwaitMessageFunc(topic string, isWanted func(Message) bool) Message {
	b.t.Helper()
	found := b.AwaitMessage(topic, "")
	b.poll(func() error {
		all := b.Messages(topic)
		index := slices.IndexFunc(all, isWanted)
		if index < 0 {
			return fmt.Errorf("none of the %d messages in %s is the wanted one", len(all), topic)
		}
		found = all[index]
		return nil
	})
	return found
}
