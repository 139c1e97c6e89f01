package main

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// loadTime is the length of one sample of a rate.
const loadTime = 500 * time.Millisecond

// load is an HTTP/1.1 client with as little to it as possible, since it shares
// the machine with what it measures. It checks every status and length.
type load struct {
	connections  int
	size         int64
	proxy, token string
}

// rate returns the responses per second on connections that are open already.
func (l load) rate(address string) (float64, error) {
	conns, err := l.open(address)
	if err != nil {
		return 0, err
	}
	var (
		workers   sync.WaitGroup
		responses atomic.Int64
	)
	errs := make([]error, len(conns))
	start := time.Now()
	for i, c := range conns {
		workers.Go(func() {
			for errs[i] == nil && time.Since(start) < loadTime {
				errs[i] = c.get()
				responses.Add(1)
			}
		})
	}
	workers.Wait()
	return float64(responses.Load()) / time.Since(start).Seconds(), errors.Join(errs...)
}

// hold opens all the connections, and counts those that then still answer.
func (l load) hold(address string) (answered float64, _ error) {
	conns, err := l.open(address)
	for _, c := range conns {
		if c.get() == nil {
			answered++
		}
	}
	return answered, err
}

// open returns connections that have each served one request. They close when
// the process exits.
func (l load) open(address string) ([]*connection, error) {
	target, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	request := fmt.Sprintf("GET %s HTTP/1.1\r\nHost: %s\r\n", target.Path, target.Host)
	if l.token != "" {
		request += "Authorization: Bearer " + l.token + "\r\n"
	}
	conns := make([]*connection, l.connections)
	for i := range conns {
		conn, err := l.dial(target)
		if err == nil {
			conns[i] = &connection{conn, bufio.NewReader(conn), []byte(request + "\r\n"), l.size, make([]byte, min(l.size, 256<<10))}
			err = conns[i].get()
		}
		if err != nil {
			return nil, fmt.Errorf("connection %d: %w", i+1, err)
		}
	}
	return conns, nil
}

func (l load) dial(target *url.URL) (net.Conn, error) {
	conn, err := net.Dial("tcp", cmp.Or(l.proxy, target.Host))
	if err != nil || target.Scheme == "http" {
		return conn, err
	}
	if l.proxy != "" {
		fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target.Host)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // what follows is the tunnel
		if err != nil {
			return nil, err
		}
		if response.StatusCode != http.StatusOK {
			return nil, fmt.Errorf("the proxy answered %s", response.Status)
		}
	}
	return tls.Client(conn, &tls.Config{ServerName: target.Hostname()}), nil
}

type connection struct {
	conn    net.Conn
	in      *bufio.Reader
	request []byte
	size    int64
	buffer  []byte
}

func (c *connection) get() error {
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Hiding io.Discard's ReadFrom makes the copy use our larger buffer.
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, c.buffer)
	if err == nil && (response.StatusCode != http.StatusOK || n != c.size) {
		err = fmt.Errorf("got %s with %d bytes, want 200 with %d", response.Status, n, c.size)
	}
	return err
}
