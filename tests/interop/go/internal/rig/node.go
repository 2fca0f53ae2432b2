package rig

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Node is one node of a broker.
type Node struct {
	Folder, Address string
	program         string
	first           *Node
	script          *exec.Cmd
	input           io.Closer
}

// StartNode starts a node of rabbitmq or kafka with more settings, in the cluster of first unless that is nil.
func StartNode(broker, settings string, first *Node) (*Node, error) {
	folder, err := os.MkdirTemp("", "node")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(folder, "extra.conf"), []byte(settings), 0o600); err != nil {
		return nil, err
	}
	n := &Node{program: "../../" + broker, Folder: folder, first: first}
	return n, n.Start()
}

func (n *Node) Start() error {
	n.script = exec.Command(n.program, "serve", n.Folder)
	if n.first != nil {
		n.script.Args = append(n.script.Args, n.first.Folder)
	}
	n.script.Stderr = os.Stderr
	input, inputErr := n.script.StdinPipe()
	output, outputErr := n.script.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, n.script.Start()); err != nil {
		return err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	n.input, n.Address = input, strings.TrimSpace(line)
	return err
}

// Kill sends the node SIGKILL.
func (n *Node) Kill() {
	_ = n.input.Close()
	_ = n.script.Wait()
}
