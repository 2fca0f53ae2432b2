package graymqtest

import (
	"fmt"
	"net/http"
)

// StartRelease opens a release, with a percentage of the keys for the canary. Start the canary afterwards.
func (b *Broker) StartRelease(group string, weight float64) {
	b.t.Helper()
	b.post(groupPath(group, "release/start"), object{"weight": weight})
}

// SetWeight changes the canary's percentage of the keys.
func (b *Broker) SetWeight(group string, weight float64) {
	b.t.Helper()
	b.post(groupPath(group, "release/weight"), object{"weight": weight})
}

// AwaitVerdict waits until the release is "healthy", "unhealthy" or "too_early".
func (b *Broker) AwaitVerdict(group, verdict string) {
	b.t.Helper()
	b.poll(func() error {
		var check struct {
			Verdict string
			Reasons []string
		}
		b.call(http.MethodGet, groupPath(group, "release/check"), nil, &check)
		if check.Verdict != verdict {
			return fmt.Errorf("the verdict is %s and not %s: %q", check.Verdict, verdict, check.Reasons)
		}
		return nil
	})
}

// AbortRelease pauses the canary, and gives its backlog to stable.
func (b *Broker) AbortRelease(group string) {
	b.t.Helper()
	b.post(groupPath(group, "release/abort"), nil)
}

// FinishRelease makes the canary stable. The verdict must be healthy.
func (b *Broker) FinishRelease(group string) {
	b.t.Helper()
	b.post(groupPath(group, "release/finish"), nil)
}
