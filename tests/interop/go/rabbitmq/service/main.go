// Command service is the rig.Service on amqp091-go.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type service struct {
	url, queue string
	publisher  atomic.Pointer[amqp.Channel]
	stalled    atomic.Bool
}

func main() {
	s := &service{url: "amqp://" + os.Args[1], queue: os.Args[2]}
	go func() {
		for {
			log.Print(s.consume())
			time.Sleep(200 * time.Millisecond)
		}
	}()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if words[0] == "stall" {
			s.stalled.Store(true)
			fmt.Println("stalled now")
		} else if err := s.send(words[1], words[2:]); err != nil {
			log.Print(err)
			fmt.Println("failed", words[1])
		} else {
			fmt.Println("confirmed", words[1])
		}
	}
}

func (s *service) consume() error {
	connection, err := amqp.Dial(s.url)
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	if _, err := channel.QueueDeclare(s.queue, true, false, false, false, nil); err != nil {
		return err
	}
	if err := errors.Join(channel.Confirm(false), channel.Qos(10, 0, false)); err != nil {
		return err
	}
	s.publisher.Store(channel)
	deliveries, err := channel.Consume(s.queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for delivery := range deliveries {
		if s.stalled.Load() {
			continue
		}
		fmt.Println(map[bool]string{false: "got", true: "again"}[delivery.Redelivered], string(delivery.Body))
		if err := delivery.Ack(false); err != nil {
			return err
		}
	}
	return errors.New("the consumer has ended")
}

func (s *service) send(body string, flag []string) error {
	channel := s.publisher.Load()
	if channel == nil {
		return errors.New("not connected yet")
	}
	message := amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}
	if len(flag) > 0 {
		message.Headers = amqp.Table{"grayFlag": flag[0]}
	}
	confirm, err := channel.PublishWithDeferredConfirm("", s.queue, false, false, message)
	if err == nil && !confirm.Wait() {
		return errors.New("not confirmed")
	}
	return err
}
