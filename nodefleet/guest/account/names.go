package account

import "strconv"

// Names turns ids into names, and looks each up once. Its zero value is ready.
type Names struct{ users, groups map[uint32]string }

// Of returns a user's and a group's name, or the id of one that has none.
func (n *Names) Of(uid, gid uint32) (user, group string) {
	if n.users == nil {
		n.users, n.groups = map[uint32]string{}, map[uint32]string{}
	}
	return nameOf(uid, "/etc/passwd", n.users), nameOf(gid, "/etc/group", n.groups)
}

func nameOf(id uint32, file string, known map[uint32]string) string {
	const longest = 256
	if known[id] == "" {
		number := strconv.FormatUint(uint64(id), 10)
		known[id] = number
		for row := range table(file) {
			if row[2] == number && len(row[0]) <= longest {
				known[id] = row[0]
				break
			}
		}
	}
	return known[id]
}
