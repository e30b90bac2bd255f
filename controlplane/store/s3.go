package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"hutch.dev/hutch/internal/outbound"
)

// bucket is a backend in S3. Its credentials, region and endpoint come from the usual AWS variables and files.
type bucket struct {
	name, prefix string
	client       *s3.Client
}

func newS3(ctx context.Context, address string, network *outbound.Network) (Backend, error) {
	name, prefix, _ := strings.Cut(address, "/")
	if name == "" {
		return nil, errors.New("the store's address has no bucket: write s3://BUCKET[/PREFIX]")
	}
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy, t.DialContext, t.TLSClientConfig.RootCAs = nil, network.DialOwn, network.Roots().Clone()
		t.MaxIdleConnsPerHost, t.TLSClientConfig.MinVersion = 64, network.StoreTLS()
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(client))
	return bucket{name, strings.Trim(prefix, "/"), s3.NewFromConfig(settings, func(o *s3.Options) {
		// Other servers than AWS's seldom have a name for each bucket, or its newer checksums. Objects are authenticated anyway.
		o.Region, o.UsePathStyle = cmp.Or(o.Region, "us-east-1"), o.BaseEndpoint != nil
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
	})}, err
}

func (b bucket) key(location string) *string { return new(path.Join(b.prefix, location)) }

func (b bucket) Put(ctx context.Context, location string, data []byte) error {
	_, err := b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: b.key(location), Body: bytes.NewReader(data)})
	return err
}

func (b bucket) Get(ctx context.Context, location string) (io.ReadCloser, error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(location)})
	if _, absent := errors.AsType[*types.NoSuchKey](err); absent {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return out.Body, nil
}

func (b bucket) Delete(ctx context.Context, location string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(location)})
	return err
}
