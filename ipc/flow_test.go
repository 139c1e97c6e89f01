package ipc

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestCancellingACallCancelsItsHandlerAndNoOther(t *testing.T) {
	b := newBlocker()
	c := connect(t, b.handler())
	ctx, cancel := context.WithCancelCause(t.Context())
	doomed, spared := start(ctx, block, c, Listener{}), start(t.Context(), block, c, Listener{})
	await(t, "one handler", b.started)
	await(t, "the other", b.started)

	cause := errors.New("changed my mind")
	cancel(cause)
	wantError(t, await(t, "the cancelled call", doomed), cause)
	await(t, "its handler", b.cancelled)
	close(b.release)
	must(t, await(t, "the other call", spared))
}

func TestACallCancelledBeforehandIsNeverSent(t *testing.T) {
	b := newBlocker()
	conn, served := serve(t, echoing, b.handler())
	c := newClient(t, conn)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 50 {
		wantError(t, <-start(ctx, block, c, Listener{}), context.Canceled)
	}
	wantWorking(t, c)
	c.Close()
	must(t, await(t, "Serve", served))
	if n := len(b.started); n > 0 {
		t.Fatalf("%d of them ran", n)
	}
}

func TestCancellingStopsOutputThatOutrunsTheListener(t *testing.T) {
	c := connect(t, flooding)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	writes := 0
	call := start(ctx, flood, c, Listener{Stdout: writerFunc(func(p []byte) (int, error) {
		time.Sleep(time.Millisecond)
		if writes++; writes == 20 {
			cancel()
		}
		return len(p), nil
	})})
	wantError(t, await(t, "the call", call), context.Canceled)
	if writes != 20 {
		t.Errorf("the listener got %d writes after the cancellation", writes-20)
	}
	wantWorking(t, c)
}

func TestCancellingReachesTheHandlerPastAStuckListener(t *testing.T) {
	ended := make(chan struct{})
	c := connect(t, flood.Handle(func(ctx context.Context, call *Call, _ None) (None, error) {
		defer close(ended)
		_, _ = io.WriteString(call.Stdout(), "x")
		<-ctx.Done()
		return None{}, ctx.Err()
	}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	call := start(ctx, flood, c, Listener{Stdout: writerFunc(func(p []byte) (int, error) {
		cancel()
		<-ended
		return len(p), nil
	})})
	wantError(t, await(t, "the call", call), context.Canceled)
}

func TestAFailingListenerEndsItsCallOnly(t *testing.T) {
	c := connect(t, flooding)
	full := writerFunc(func([]byte) (int, error) { return 0, unix.ENOSPC })
	wantError(t, await(t, "the call", start(t.Context(), flood, c, Listener{Stdout: full})), unix.ENOSPC)
	wantWorking(t, c)
}

func TestCancelledCallsLeaveNoStreamsBehind(t *testing.T) {
	c := connect(t, block.Handle(func(ctx context.Context, call *Call, _ None) (None, error) {
		call.Send(Event{})
		<-ctx.Done()
		return None{}, ctx.Err() // a success could overtake the cancellation
	}))
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			for range MaxCalls {
				ctx, cancel := context.WithCancel(t.Context())
				_, err := block.Stream(ctx, c, None{}, Listener{Event: func(Event) { cancel() }})
				cancel()
				if !errors.Is(err, context.Canceled) {
					t.Errorf("a cancelled call gave %v", err)
					return
				}
			}
		})
	}
	callers.Wait()
	if !eventually(func() bool { return c.session.NumStreams() == 0 }) {
		t.Errorf("%d streams are still open", c.session.NumStreams())
	}
	wantWorking(t, c)
}

func TestAStalledCallHoldsBackItsHandlerAndNothingElse(t *testing.T) {
	const total, window = 4 << 20, 256 << 10
	var sent, received atomic.Int64
	c := connect(t, flood.Handle(func(_ context.Context, call *Call, _ None) (None, error) {
		for chunk := make([]byte, 4<<10); sent.Load() < total; sent.Add(int64(len(chunk))) {
			if _, err := call.Stdout().Write(chunk); err != nil {
				return None{}, err
			}
		}
		return None{}, nil
	}))
	resume := make(chan struct{})
	call := start(t.Context(), flood, c, Listener{Stdout: writerFunc(func(p []byte) (int, error) {
		<-resume
		received.Add(int64(len(p)))
		return len(p), nil
	})})

	if !eventually(func() bool { return sent.Load() > window-maxChunk }) {
		t.Fatal("the handler never filled the window")
	}
	for range 200 {
		wantWorking(t, c)
	}
	if n := sent.Load(); n > window+maxChunk {
		t.Errorf("%d bytes were sent to a listener that took none", n)
	}
	close(resume)
	must(t, await(t, "the stalled call", call))
	if received.Load() != total {
		t.Errorf("%d bytes of %d arrived", received.Load(), total)
	}
}

func TestCallsBeyondTheLimitWaitTheirTurn(t *testing.T) {
	b := newBlocker()
	c := connect(t, b.handler())
	var calls []<-chan error
	for range MaxCalls {
		calls = append(calls, start(t.Context(), block, c, Listener{}))
		await(t, "a handler", b.started)
	}
	calls = append(calls, start(t.Context(), block, c, Listener{}))

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := echo.Call(ctx, c, word{})
	wantError(t, err, context.DeadlineExceeded)
	if len(b.started) > 0 {
		t.Fatal("a call beyond the limit started")
	}
	close(b.release)
	for _, call := range calls {
		must(t, await(t, "a call", call))
	}
}

func TestServeStopsWithItsContext(t *testing.T) {
	near, far := socketPair(t, unix.SOCK_STREAM)
	b := newBlocker()
	ctx, cancel := context.WithCancel(t.Context())
	served := background(func() error { return Serve(ctx, near, Table{b.handler()}) })
	c := newClient(t, far)
	call := start(t.Context(), block, c, Listener{})
	await(t, "the handler", b.started)

	cancel()
	must(t, await(t, "Serve", served))
	if len(b.cancelled) != 1 {
		t.Error("Serve returned before its handler")
	}
	if err := await(t, "the call", call); err == nil || errors.Is(err, ErrNotStarted) {
		t.Errorf("the call in progress got %v", err)
	}
	await(t, "Done", c.Done())
}

func TestAFullConnectionEndsAllItsCallsWhenItBreaks(t *testing.T) {
	b := newBlocker()
	conn, served := serve(t, b.handler())
	c := newClient(t, conn)
	var calls []<-chan error
	for range MaxCalls {
		calls = append(calls, start(t.Context(), block, c, Listener{}))
		await(t, "a handler", b.started)
	}
	conn.Close()
	for _, call := range calls {
		wantError(t, await(t, "a call", call), ErrLost)
	}
	must(t, await(t, "Serve", served))
}
