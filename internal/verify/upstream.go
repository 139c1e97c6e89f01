package verify

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/umwelt-dev/umwelt/ipc"
	"github.com/umwelt-dev/umwelt/policy"
)

// The scratch credential's variable, its audience, and a path that a rule
// allows beside it.
const (
	tokenVariable = "VERIFY_TOKEN"
	audiencePath  = "/audience"
	otherPath     = "/other"
)

// The statuses that tell what became of a request.
const (
	gotSecret = 200 // from the upstream
	gotOther  = 202 // from the upstream
	refused   = 401 // from the gateway
)

// requestTimeout is generous, since the first request waits for the gateway.
const requestTimeout = 2 * time.Minute

// upstream is the server, on this host's loopback, for which the scratch
// project has a credential.
type upstream struct {
	listener           net.Listener
	secret             string
	secretFile, caFile string
	requests           atomic.Int64
	serving            sync.WaitGroup
}

func startUpstream(s *scratch) (*upstream, error) {
	u := &upstream{secret: rand.Text(), secretFile: s.path("secret"), caFile: s.path("upstream.pem")}
	certificate, err := selfSigned()
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		os.WriteFile(u.secretFile, []byte(u.secret), 0o600),
		os.WriteFile(u.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}), 0o600))
	if err != nil {
		return nil, err
	}
	listener, err := listenForGateway()
	if err != nil {
		return nil, err
	}
	u.listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	u.serving.Go(u.serve)
	return u, nil
}

// listenForGateway passes over the one port that the gateway never dials.
func listenForGateway() (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil || portOf(listener) != policy.OpenCodePort {
		return listener, err
	}
	defer listener.Close()
	return listenForGateway()
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: []string{policy.HostLoopback}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// serve takes one request at a time, as they are sent.
func (u *upstream) serve() {
	for {
		conn, err := u.listener.Accept()
		if err != nil {
			return
		}
		_ = conn.SetDeadline(time.Now().Add(requestTimeout))
		if _, header, err := readHead(conn); err == nil {
			u.requests.Add(1)
			status := gotOther
			if header.Get("Authorization") == "Bearer "+u.secret {
				status = gotSecret
			}
			fmt.Fprintf(conn, "HTTP/1.1 %d OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", status)
		}
		conn.Close()
	}
}

// readHead reads all that matters here of an HTTP message. umwelt links no HTTP
// package.
func readHead(conn net.Conn) (firstLine string, header textproto.MIMEHeader, err error) {
	reader := textproto.NewReader(bufio.NewReader(io.LimitReader(conn, ipc.MaxText)))
	if firstLine, err = reader.ReadLine(); err == nil {
		header, err = reader.ReadMIMEHeader()
	}
	return firstLine, header, err
}

func (u *upstream) stop() {
	u.listener.Close()
	u.serving.Wait()
}

func (u *upstream) address() string {
	return fmt.Sprintf("%s:%d", policy.HostLoopback, portOf(u.listener))
}

func (u *upstream) allowedBy(floor policy.Floor) error {
	rules, err := policy.ParseRules([]string{u.address()})
	if err == nil && floor.CheckEgress(rules) != nil {
		return fmt.Errorf("the floor keeps the gateway from the probe's own server; an administrator can add %q to egress_hosts in %s", policy.HostLoopback, policy.FloorFile)
	}
	return err
}

func (u *upstream) userSettings() string {
	return fmt.Sprintf("[egress]\nprivate = [%q]\nca_files = [%q]\n[credentials.verify]\nenv = %q\nfile = %q\nallow = [%q]\n",
		u.address(), u.caFile, tokenVariable, u.secretFile, u.address()+audiencePath)
}

func (u *upstream) projectSettings() string {
	return fmt.Sprintf("credentials = [\"verify\"]\negress = [%q]\n", u.address()+otherPath)
}
