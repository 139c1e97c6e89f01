package main

import (
	"testing"

	h "github.com/umwelt-dev/umwelt/tests/harness"
)

// measureIngress downloads from the same server inside the sandbox and outside.
func measureIngress(t testing.TB) []row {
	const (
		inside, outside = 8001, 8002
		size            = 16 * mebibyte
	)
	u := h.NewProject(t)
	installPeer(u)
	serve(u, loopback(outside), "./bench", peerArg, "serve", loopback(outside))
	a := startAgent(u)
	a.call("exec", h.Args{"command": peerCommand("serve %s", loopback(inside)), "background": true})
	a.exec("curl -fsS --retry 10 --retry-connrefused --retry-delay 1 http://" + loopback(inside) + "/0")
	a.call("expose", h.Args{"port": inside, "reason": "to be measured"})

	download := func(port int) sampler {
		return onHost(u, peerCommand("-size %d rate http://%s/%[1]d", size, loopback(port)))
	}
	rates := interleave(5, download(inside), download(outside))
	return []row{{
		what: "Ingress, 16 connections", ours: rates[0] * size / 1e6,
		contender: "direct loopback", theirs: rates[1] * size / 1e6, unit: "MB/s", target: atLeast(0.7),
	}}
}
