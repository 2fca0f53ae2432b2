package kafka

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"graymq/interop/internal/rig"
)

// Both services take each step together, since the switch and the kills affect both.
func TestServicesGoThroughReleases(t *testing.T) {
	g := startGateway(t, first.Address)
	teams := rig.Teams(t, g, "kafka")
	each := func(step string, take func(m *rig.Team)) {
		for _, m := range teams {
			t.Logf("%s: %s", m.Name, step)
			take(m)
		}
	}

	each("without a canary, marks fall back", func(m *rig.Team) {
		create(t, m.Name)
		m.StartOld()
		awaitOnce(t, &m.Old.Got, m.SendMarked(5), m.SendPlain(5))
	})
	each("a strict lane waits for its canary", func(m *rig.Team) {
		g.Ctl("gray", "strict", m.Name)
		before, waiting := m.Old.Got.All(), m.SendMarked(20)
		awaitOnce(t, &m.Old.Got, before, m.SendPlain(10))
		g.AwaitFinding("the lane is strict and has no member")
		m.StartCanary()
		awaitOnce(t, &m.Canary.Got, waiting, m.Canary.Send("marked", 5))
		g.Ctl("wait", m.Name, "--drained")
	})

	g.Ctl("gray", "switch", "off")
	each("with the switch off, both builds share all records", func(m *rig.Team) {
		g.Ctl("wait", m.Name, "--members", "2", "--lane", "normal")
		rig.Eventually(t, func(c *assert.CollectT) {
			m.SendPlain(2)
			assert.NotEmpty(c, rig.WithStem("plain", m.Canary.Got.All()))
		})
		marks := m.SendMarked(20)
		rig.Eventually(t, func(c *assert.CollectT) { assert.Subset(c, slices.Concat(m.Old.Got.All(), m.Canary.Got.All()), marks) })
		require.NotSubset(t, m.Canary.Got.All(), marks)
		g.Ctl("wait", m.Name, "--drained")
	})
	g.Ctl("gray", "switch", "on")
	seen := map[*rig.Service]int{}
	each("with the switch on again, the lanes are apart", func(m *rig.Team) {
		g.Ctl("wait", m.Name, "--members", "1", "--lane", "gray")
		awaitOnce(t, &m.Old.Got, m.Old.Got.All(), m.SendPlain(10))
		awaitOnce(t, &m.Canary.Got, m.Canary.Got.All(), m.SendMarked(10))
		seen[m.Old], seen[m.Canary] = len(m.Old.Got.All()), len(m.Canary.Got.All())
	})

	stopTraffic := rig.StartTraffic(teams)
	g.Kill()
	g.Start()
	each("after a kill of the gateway", (*rig.Team).AwaitTraffic)
	second.Kill()
	each("after a change of leaders", (*rig.Team).AwaitTraffic)
	require.NoError(t, second.Start())
	stopTraffic()
	each("all that was acknowledged has reached its own lane", func(m *rig.Team) {
		m.Old.Got.Await(t, m.Plain.All())
		m.Canary.Got.Await(t, m.Marked.All())
		require.Empty(t, rig.WithStem("marked", m.Old.Got.All()[seen[m.Old]:]))
		require.Empty(t, rig.WithStem("plain", m.Canary.Got.All()[seen[m.Canary]:]))
		g.AwaitMembers(m.Name, 2)
		g.Ctl("gray", "strict", m.Name, "--off")
	})

	each("a killed canary's backlog falls back by itself", func(m *rig.Team) {
		m.Old.Got.Await(t, m.LeaveUnread())
	})
	each("a rollback hands the backlog over", func(m *rig.Team) {
		m.StartCanary()
		g.Ctl("gray", "strict", m.Name)
		unread := m.LeaveUnread()
		g.Ctl("gray", "strict", m.Name, "--off")
		g.Ctl("gray", "rollback", m.Name)
		m.Old.Got.Await(t, unread)
	})
	each("a canary is promoted amid traffic", func(m *rig.Team) {
		m.StartCanary()
		m.Plain, m.Marked = rig.List{}, rig.List{}
		stopTraffic := rig.StartTraffic([]*rig.Team{m})
		g.Ctl("gray", "promote", m.Name)
		g.Ctl("wait", m.Name, "--members", "2", "--lane", "normal")
		stopTraffic()
		m.Old.Kill()
		sent := slices.Concat(m.Plain.All(), m.Marked.All(), m.Canary.Send("plain", 10, "false"), m.Canary.Send("marked", 10))
		rig.Eventually(t, func(c *assert.CollectT) { assert.Subset(c, slices.Concat(m.Old.Got.All(), m.Canary.Got.All()), sent) })
	})
	each("another group sees each record once, as it does without the gateway", func(m *rig.Team) {
		last := send(t, connect(t, first.Address), m.Name, 2)
		direct := consume(t, first.Address, member(rig.Unique("audit"), m.Name)...)
		direct.Await(t, last)
		require.Len(t, slices.Compact(sorted(direct.All())), len(direct.All()))
		consume(t, g.Normal, append(member(rig.Unique("audit"), m.Name), kgo.ClientID("audit"))...).expect(t, direct.All())
	})
}

func sorted(bodies []string) []string {
	slices.Sort(bodies)
	return bodies
}
