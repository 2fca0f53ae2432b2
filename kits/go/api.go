package graymqtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"time"
)

const (
	// answerTimeout is how long an answer may take, on top of the longest wait.
	answerTimeout = time.Minute
	pollPause     = 20 * time.Millisecond
)

// direct uses no proxy, and leaves no idle connection behind a test.
var direct = &http.Transport{DisableKeepAlives: true}

type object map[string]any

// with adds a text field, unless it is empty.
func (o object) with(name, value string) object {
	if value != "" {
		o[name] = value
	}
	return o
}

func topicPath(topic, rest string) string { return "/topics/" + url.PathEscape(topic) + "/" + rest }
func groupPath(group, rest string) string { return "/groups/" + url.PathEscape(group) + "/" + rest }

// call makes a request, and decodes its answer into answer. Both body and answer may be nil.
func (b *Broker) call(method, path string, body object, answer any) {
	b.t.Helper()
	var text bytes.Buffer
	if body != nil {
		b.must(json.NewEncoder(&text).Encode(body))
	}
	request, err := http.NewRequest(method, b.HTTPURL()+"/api/v1"+path, &text)
	b.must(err)
	response, err := (&http.Client{Transport: direct, Timeout: b.timeout + answerTimeout}).Do(request)
	b.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var refusal struct{ Error string }
		b.must(json.NewDecoder(response.Body).Decode(&refusal))
		b.must(errors.New(refusal.Error))
	}
	if answer != nil {
		b.must(json.NewDecoder(response.Body).Decode(answer))
	}
}

func (b *Broker) post(path string, body object) {
	b.t.Helper()
	b.call(http.MethodPost, path, body, nil)
}

// wait makes a request that the server holds until its condition is met.
func (b *Broker) wait(path string, body object, answer any) {
	b.t.Helper()
	body["timeout_seconds"] = int64(math.Ceil(b.timeout.Seconds()))
	b.call(http.MethodPost, path, body, answer)
}

// poll calls check until it returns no error.
func (b *Broker) poll(check func() error) {
	b.t.Helper()
	deadline := time.Now().Add(b.timeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			b.t.Fatalf("graymq: after %v, %v", b.timeout, err)
		}
		time.Sleep(pollPause)
	}
}
