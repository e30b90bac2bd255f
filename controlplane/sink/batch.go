package sink

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"hutch.dev/hutch/internal/limits"
)

// Batch is the messages for some records, in the order in which they are sent.
type Batch struct {
	// Through is the last record that it deals with.
	Through  int64
	Messages []Message
}

// Message is one request, object or email.
type Message struct{ items []item }

// Content is the name of a stream, Notice, "mixed" or "test".
func (m Message) Content() string {
	if slices.ContainsFunc(m.items, func(it item) bool { return it.stream != m.items[0].stream }) {
		return mixed
	}
	return m.items[0].stream
}

// Range returns the sequence numbers of its first record and its last.
func (m Message) Range() (first, last int64) { return m.items[0].first, m.items[len(m.items)-1].Seq }

// Len counts its items.
func (m Message) Len() int { return len(m.items) }

// Words are what a notice says.
func (m Message) Words() string { return m.items[0].words }

// Size is that of its items together.
func (m Message) Size() (size int) {
	for _, it := range m.items {
		size += len(it.encoded)
	}
	return size
}

// id is the same for the same items, whenever they are sent.
func (m Message) id() string {
	if first, last := m.Range(); m.Len() > 1 || m.Content() == Audit {
		return fmt.Sprint(m.items[0].OrgID, "-", first, "-", last)
	}
	return m.items[0].id
}

func (m Message) join(separator string) []byte {
	parts := make([][]byte, len(m.items))
	for i, it := range m.items {
		parts[i] = it.encoded
	}
	return bytes.Join(parts, []byte(separator))
}

// leastRefusal is the smallest size that a 413 is believed about. A receiver that refuses less is broken,
// and to leave out records for its sake would lose them all.
const leastRefusal = 16 * limits.KiB

// Plan returns the next batch. Entries are all the records that the sink wants, from its cursor up to scanned.
// Given only those up to the batch's Through, it returns the same batch: so a retry sends what the first attempt did.
func (s *Sink) Plan(entries []Entry, scanned int64) Batch {
	k := kinds[s.Kind]
	mostBytes, itemBytes := cmp.Or(k.batchBytes, unbounded), cmp.Or(k.itemBytes, unbounded)
	if s.RefusedSize > 0 {
		mostBytes = min(mostBytes, s.RefusedSize/2)
	}
	var all []item
	size, through := 0, int64(0)
	for i, e := range entries {
		items, omitted := s.items(e), e.Seq == s.RefusedSeq
		for j := range items {
			items[j] = s.encoded(items[j])
			size, omitted = size+len(items[j].encoded), omitted || len(items[j].encoded) > itemBytes
		}
		// A replay's batches end where it does.
		full := size > mostBytes || len(all)+len(items) > cmp.Or(k.batchItems, unbounded) || entries[0].Seq <= s.Reached && e.Seq > s.Reached
		switch {
		case i > 0 && (full || omitted):
			return Batch{through, s.group(all)}
		case omitted:
			return Batch{e.Seq, []Message{{[]item{s.tooBig(e)}}}}
		case full:
			// Apart, as each may only just fit.
			batch := Batch{Through: e.Seq}
			for _, it := range items {
				batch.Messages = append(batch.Messages, Message{[]item{it}})
			}
			return batch
		}
		// A webhook gets each CloudEvent alone.
		if all = append(all, items...); s.Kind == Webhook && all[len(all)-1].stream != Audit {
			return Batch{e.Seq, s.group(all)}
		}
		through = e.Seq
	}
	return Batch{scanned, s.group(all)}
}

// group makes one message of items, or one for each stream.
func (s *Sink) group(items []item) (messages []Message) {
	for _, stream := range []string{Audit, Events, Notifications} {
		if own := slices.DeleteFunc(slices.Clone(items), func(it item) bool { return it.stream != stream }); len(own) > 0 {
			messages = append(messages, Message{own})
		}
	}
	if len(messages) > 1 && kinds[s.Kind].mixes {
		return []Message{{items}}
	}
	return messages
}
