package faults

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/e2e/world"
)

// witness is the server that sandboxes may reach. No fault cuts a node off from it.
type witness struct {
	mu       sync.Mutex
	accepted int
	// beats are by hostname, which a sandbox has for life.
	beats map[string][]beat
	// runs counts the runs of each command.
	runs map[string]int
}

// beat is a sandbox's word that it is live.
type beat struct {
	// order is that of the connections, which is the kernel's whenever they are read.
	order int
	// node is an address. A beacon is a process, and counts its beats.
	node, beacon string
	count        int
}

const witnessPath = "/dev/tcp/witness.test/7100"

// beaconScript prints the hostname, and the name of the beacon. Unless there is one, it starts one named $1.
const beaconScript = `if ! { read pid name </dev/shm/beacon && kill -0 $pid; } 2>/dev/null; then
	name=$1
	setsid bash -c 'for ((i = 1; ; i++)); do { read host </proc/sys/kernel/hostname; echo beat $host $0 $i; } >` + witnessPath + `; sleep 1; done' $name <&- &>/dev/null &
	echo $! $name >/dev/shm/beacon
fi
read host </proc/sys/kernel/hostname
echo $host $name
`

func startWitness(r *trial) *witness {
	w, listener := &witness{beats: map[string][]beat{}, runs: map[string]int{}}, Must(net.Listen("tcp", world.Server+":7100"))
	var group sync.WaitGroup
	var open sync.Map
	group.Go(func() {
		for order := 1; ; order++ {
			conn, err := listener.Accept()
			if err != nil {
				for conn := range open.Range {
					conn.(net.Conn).Close()
				}
				return
			}
			open.Store(conn, nil)
			group.Go(func() {
				defer open.Delete(conn)
				w.hear(conn, order)
			})
		}
	})
	r.cleanUp(func() {
		listener.Close()
		group.Wait()
	})
	return w
}

func (w *witness) hear(conn net.Conn, order int) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	line, err := bufio.NewReader(conn).ReadString('\n')
	w.mu.Lock()
	defer w.mu.Unlock()
	w.accepted++
	switch words := strings.Fields(line); {
	case err != nil:
	case len(words) == 4:
		count, _ := strconv.Atoi(words[3])
		w.beats[words[1]] = append(w.beats[words[1]], beat{order, conn.RemoteAddr().(*net.TCPAddr).IP.String(), words[2], count})
	case len(words) == 2:
		w.runs[words[1]]++
		fmt.Fprintln(conn, "seen")
	}
}

// heard reports whether a sandbox has had a network on a node that matches.
func (w *witness) heard(hostname string, matches func(node string) bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.beats[hostname], func(b beat) bool { return matches(b.node) })
}

func (w *witness) connections() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.accepted
}

// duplicates finds commands that ran twice, and beacons that went on at one node after their sandbox had been heard from another.
func (w *witness) duplicates() (problems []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for command, runs := range w.runs {
		if runs > 1 {
			problems = append(problems, fmt.Sprintf("command %s ran %d times", command, runs))
		}
	}
	for hostname, beats := range w.beats {
		slices.SortFunc(beats, func(a, b beat) int { return cmp.Compare(a.order, b.order) })
		for i, b := range beats {
			if rival := rivalOf(b, beats[:i]); rival != "" {
				problems = append(problems, fmt.Sprintf("the sandbox of beacon %s (%s) was live at %s after it had been at %s", b.beacon, hostname, b.node, rival))
			}
		}
	}
	return problems
}

// rivalOf returns another node that was heard since b's beacon last was at b's, unless the beacon has moved there and back with its memory.
func rivalOf(b beat, earlier []beat) string {
	for i, last := range slices.Backward(earlier) {
		if last.node != b.node || last.beacon != b.beacon {
			continue
		}
		rival := ""
		for _, between := range earlier[i+1:] {
			if between.node != b.node && between.beacon == b.beacon && last.count < between.count && between.count < b.count {
				return ""
			} else if between.node != b.node && b.count > last.count {
				rival = between.node
			}
		}
		return rival
	}
	return ""
}
