package rig

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Service is a process that knows nothing of lanes. Its arguments are an address and a name, which
// is that of its name, or of both its topic and its group. It reconnects when it must.
//
// It prints "got BODY" for each delivery, or "again BODY" for a redelivery, and has these commands:
//
//	send BODY [FLAG]  sends a message to itself, with FLAG in the header grayFlag;
//	                  prints "confirmed BODY" or "failed BODY"
//	stall             takes no more deliveries; prints "stalled now"
type Service struct {
	t          *testing.T
	process    *exec.Cmd
	input      io.Writer
	answers    chan string
	Got, Again List
}

func StartService(t *testing.T, program []string, address, name string) *Service {
	t.Helper()
	s := &Service{t: t, answers: make(chan string, 1)}
	s.process = exec.Command(program[0], slices.Concat(program[1:], []string{address, name})...)
	log, err := os.CreateTemp("", name+"-*.log")
	require.NoError(t, err)
	defer log.Close()
	s.process.Stderr = log
	s.input, err = s.process.StdinPipe()
	require.NoError(t, err)
	output, err := s.process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.process.Start())
	t.Cleanup(s.Kill)
	go func() {
		defer close(s.answers)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			switch event, body, _ := strings.Cut(lines.Text(), " "); event {
			case "again":
				s.Again.Add(body)
				s.Got.Add(body)
			case "got":
				s.Got.Add(body)
			default:
				s.answers <- event
			}
		}
	}()
	return s
}

func (s *Service) Kill() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

func (s *Service) Ask(words ...string) string {
	fmt.Fprintln(s.input, strings.Join(words, " "))
	return <-s.answers
}

// Send publishes messages that must be confirmed, and returns their bodies.
func (s *Service) Send(stem string, count int, flag ...string) []string {
	s.t.Helper()
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = Unique(stem)
		require.Equal(s.t, "confirmed", s.Ask(append([]string{"send", bodies[i]}, flag...)...))
	}
	return bodies
}
