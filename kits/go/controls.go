package graymqtest

import (
	"net/http"
	"time"
)

// Fault makes requests fail. It needs one of Code, Delay and Disconnect.
type Fault struct {
	// Requests is "send", "pull" or "route".
	Requests   string
	Code       int
	Delay      time.Duration
	Disconnect bool
	// Topic limits it to one topic.
	Topic string
	// Times is how many requests fail. With 0, all do until the faults are cleared.
	Times int
}

// AwaitMembers waits until a lane of the group, or all of it if lane is empty, has exactly so many members.
func (b *Broker) AwaitMembers(group, lane string, members int) {
	b.t.Helper()
	b.wait(groupPath(group, "wait"), object{"until": object{"members": members}}.with("lane", lane), nil)
}

// AwaitDrained waits until a lane of the group, or all of it if lane is empty, has subscribed and has no lag.
func (b *Broker) AwaitDrained(group, lane string) {
	b.t.Helper()
	b.wait(groupPath(group, "wait"), object{"until": "drained"}.with("lane", lane), nil)
}

// DeliverNextRetry waits until the group has failed a message, and delivers its retry now.
func (b *Broker) DeliverNextRetry(group string) {
	b.t.Helper()
	b.wait(groupPath(group, "retry"), object{}, nil)
}

// RetryUntilDeadLetters delivers the group's retries until it has count dead letters in all, and returns them.
func (b *Broker) RetryUntilDeadLetters(group string, count int) []Message {
	b.t.Helper()
	b.wait(groupPath(group, "retry"), object{"until_dead_letters": count}, nil)
	return b.DeadLetters(group)
}

// AdvanceClock brings delays, retries, check-backs, invisible times and grace periods closer.
func (b *Broker) AdvanceClock(by time.Duration) {
	b.t.Helper()
	b.post("/clock/advance", object{"millis": by.Milliseconds()})
}

// AddFault makes requests fail.
func (b *Broker) AddFault(f Fault) {
	b.t.Helper()
	body := object{"requests": f.Requests, "effect": object{"code": f.Code}}.with("topic", f.Topic)
	if f.Disconnect {
		body["effect"] = "disconnect"
	} else if f.Delay != 0 {
		body["effect"] = object{"delay_millis": f.Delay.Milliseconds()}
	}
	if f.Times != 0 {
		body["times"] = f.Times
	}
	b.post("/faults", body)
}

// ClearFaults removes every fault.
func (b *Broker) ClearFaults() {
	b.t.Helper()
	b.call(http.MethodDelete, "/faults", nil, nil)
}

// StopBroker closes the broker's connections, and refuses new ones. Its data stays.
func (b *Broker) StopBroker() {
	b.t.Helper()
	b.post("/outage", object{"action": "stop"})
}

// PauseBroker keeps the broker's connections open, and answers nothing.
func (b *Broker) PauseBroker() {
	b.t.Helper()
	b.post("/outage", object{"action": "pause"})
}

// ResumeBroker ends a stop or a pause.
func (b *Broker) ResumeBroker() {
	b.t.Helper()
	b.post("/outage", object{"action": "resume"})
}

// RestartBroker stops the broker, and resumes at once.
func (b *Broker) RestartBroker() {
	b.t.Helper()
	b.post("/outage", object{"action": "restart"})
}

// Reset drops all messages, timers, releases, rules and faults, and ends an outage.
func (b *Broker) Reset() {
	b.t.Helper()
	b.post("/reset", nil)
}
