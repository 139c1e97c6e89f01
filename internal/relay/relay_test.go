package relay

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheCallersOwnBytesKeepTheRelayAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, channel := net.Pipe()
		daemon, socket := net.Pipe()
		defer caller.Close()
		defer daemon.Close()
		go func() { _, _ = io.Copy(io.Discard, caller) }()
		go func() { _, _ = io.Copy(io.Discard, daemon) }()
		ended := make(chan error, 1)
		go func() { ended <- join(socket, channel, channel) }()

		chatter := func(side net.Conn) {
			for range 10 {
				time.Sleep(maxSilence / 3)
				_, _ = side.Write([]byte("."))
			}
			synctest.Wait()
		}
		if chatter(caller); len(ended) > 0 {
			t.Fatalf("a live caller was dropped: %v", <-ended)
		}
		if chatter(daemon); len(ended) == 0 || <-ended == nil {
			t.Fatal("a silent caller was not dropped with an error")
		}
	})
}
