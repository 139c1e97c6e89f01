package upstream

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Hello answers anything with a line like "hello from GET /path".
var Hello http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	fmt.Fprintln(w, "hello from", r.Method, r.RequestURI)
})

// Demanding answers 401 unless secret is the request's bearer token, its Basic
// password or its X-Api-Key.
func Demanding(secret string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if password != secret && bearer != secret && r.Header.Get("X-Api-Key") != secret {
			w.Header().Set("WWW-Authenticate", `Basic realm="upstream"`)
			http.Error(w, "the upstream wants its secret", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
