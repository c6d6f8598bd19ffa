//go:build unix

package cluster

import (
	"net"
	"strings"

	"github.com/nodgate/nodgate/test/rig"
)

// Routes holds a proxy for the routes between each two NATS servers, under the number of the third.
type Routes []*Proxy

// Of returns those that a server has a part in.
func (r Routes) Of(server int) []*Proxy { return []*Proxy{r[(server+1)%3], r[(server+2)%3]} }

// ProxyRoutes makes the NATS servers reach each other only through proxies. It comes before they start.
func (c *Cluster) ProxyRoutes() (routes Routes) {
	// Servers tell each other where they are, and would go round the proxies. So each names a dead end.
	deadEnd, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(c.T, err)
	c.T.Cleanup(func() { _ = deadEnd.Close() })
	go func() {
		for conn, err := deadEnd.Accept(); err == nil; conn, err = deadEnd.Accept() {
			_ = conn.Close()
		}
	}()
	peers := map[*Member][]string{}
	for third := range c.NATS {
		a, b := c.NATS[(third+1)%3], c.NATS[(third+2)%3]
		proxy := NewProxy(c.T, a.peer, b.peer)
		routes, peers[a], peers[b] = append(routes, proxy), append(peers[a], proxy.Addresses[1]), append(peers[b], proxy.Addresses[0])
	}
	for m, addresses := range peers {
		m.flags = []string{"--cluster_advertise", deadEnd.Addr().String()}
		m.Env = append(m.Env, `NATS_ROUTES=["nats://`+strings.Join(addresses, `", "nats://`)+`"]`)
	}
	return routes
}
