package certfiles

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hutch.dev/hutch/internal/limits"
)

// readPEM returns a file's blocks, whatever an editor has done to its encoding and the ends of its lines.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > limits.CertificateFile {
		return nil, fmt.Errorf("%s is no regular file of up to %d MiB", path, limits.CertificateFile/limits.MiB)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(file, limits.CertificateFile), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var lines, blocks []byte
	// Files that were joined have a BOM each, and may lack a line's end between them.
	text := strings.ReplaceAll(string(data), "-----BEGIN", "\n-----BEGIN")
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' || r == '\uFEFF' }) {
		lines = append(append(lines, strings.TrimSpace(line)...), '\n')
	}
	found := 0
	for block, rest := pem.Decode(lines); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "" {
			return nil, fmt.Errorf("the key in %s has a passphrase: remove that with `openssl pkey`", path)
		} else if block.Type == "CERTIFICATE" {
			if _, err := x509.ParseCertificate(block.Bytes); err != nil {
				return nil, fmt.Errorf("%s has a damaged certificate: %w", path, err)
			}
		}
		blocks, found = append(blocks, pem.EncodeToMemory(block)...), found+1
	}
	// Go would skip a block that is cut short, and serve half a chain.
	if begun := bytes.Count(lines, []byte("-----BEGIN")); begun == 0 {
		return nil, fmt.Errorf("%s is empty, or not in PEM", path)
	} else if found != begun {
		return nil, fmt.Errorf("%s is cut short, or damaged", path)
	}
	return blocks, nil
}

func (p Pair) read() (certificate, key []byte, err error) {
	if certificate, err = readPEM(p.Certificate); err == nil {
		key, err = readPEM(p.Key)
	}
	return certificate, key, err
}

func (p Pair) parse(certificate, key []byte) (*tls.Certificate, error) {
	parsed, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key: %w", p.Certificate, p.Key, err)
	}
	return &parsed, nil
}
