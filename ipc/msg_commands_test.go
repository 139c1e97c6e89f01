package ipc

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAListOfJobsIsBounded(t *testing.T) {
	list := func(n int) []byte { return []byte("[" + strings.Repeat("{},", n-1) + "{}]") }
	var jobs Jobs
	if err := json.Unmarshal(list(maxJobList), &jobs); err != nil || len(jobs) != maxJobList {
		t.Fatalf("got %d jobs and %v", len(jobs), err)
	}
	if err := json.Unmarshal(list(maxJobList+1), new(Jobs)); err == nil {
		t.Fatal("one job more was accepted")
	}
}
