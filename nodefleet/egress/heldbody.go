package egress

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/limits"
)

var (
	errBodyTooLarge = fmt.Errorf("its body is over %d MiB, the most that can wait for an approval", limits.HeldBody/limits.MiB)
	errNoRoom       = errors.New("the node has no room for another body that waits for an approval")
)

// heldBody is in a file that has no name, under a key that is only in memory.
type heldBody struct {
	door  *Door
	file  *os.File
	block cipher.Block
	size  int64
	sum   []byte
}

// holdBody reads all of a body. The caller closes what it returns, even with an error.
func (d *Door) holdBody(from io.Reader) (*heldBody, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	h, sum := &heldBody{door: d}, sha256.New()
	h.block, _ = aes.NewCipher(key)
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	_, err := io.CopyBuffer(io.MultiWriter(sum, cipher.StreamWriter{S: h.stream(), W: h}), from, buf[:])
	h.sum = sum.Sum(nil)
	return h, err
}

func (h *heldBody) stream() cipher.Stream {
	return cipher.NewCTR(h.block, make([]byte, aes.BlockSize))
}

// Write takes ciphertext.
func (h *heldBody) Write(piece []byte) (_ int, err error) {
	n, s := int64(len(piece)), h.door.service
	h.size += n
	own, all := h.door.heldBytes.Add(n), s.heldBytes.Add(n)
	if h.size > limits.HeldBody {
		return 0, errBodyTooLarge
	} else if own > limits.HeldBySandbox || all > limits.HeldByNode {
		return 0, errNoRoom
	}
	if h.file == nil {
		h.file, err = os.OpenFile(s.dir, os.O_RDWR|os.O_EXCL|unix.O_TMPFILE, 0o600)
	}
	if err == nil {
		_, err = h.file.Write(piece)
	}
	if err != nil {
		s.log.Error("spool a held body", "error", err)
		return 0, errNoRoom
	}
	return len(piece), nil
}

// open returns the body from its start.
func (h *heldBody) open() io.Reader {
	return cipher.StreamReader{S: h.stream(), R: io.NewSectionReader(h.file, 0, h.size)}
}

func (h *heldBody) close() {
	if h.file != nil {
		h.file.Close()
	}
	h.door.heldBytes.Add(-h.size)
	h.door.service.heldBytes.Add(-h.size)
}
