package sink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5" //nolint:gosec // S3's check against damage.
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

func encodeForS3(_ *Sink, it item) []byte { return it.text }

// objectKey has only the first sequence number, so a batch that is sent again replaces itself.
// A replay cuts its batches elsewhere, so it has a folder of its own.
func (s *Sink) objectKey(m Message) string {
	first, _ := m.Range()
	folder, name := m.Content(), sortable(first)
	if folder == test {
		name = m.id()
	} else if first <= s.Reached {
		folder = fmt.Sprint("replay-", s.Replay, "/", folder)
	}
	return path.Join(s.Prefix, s.ID, folder, name+".jsonl")
}

// s3Errors are the codes that are worth passing on.
var s3Errors = []string{
	"AccessDenied", "AllAccessDisabled", "AuthorizationHeaderMalformed", "BadDigest", "ExpiredToken", "InvalidAccessKeyId", "InvalidRequest",
	"NoSuchBucket", "RequestTimeTooSkewed", "SignatureDoesNotMatch", "SlowDown",
}

// sendS3 makes its client from options alone, so that nothing comes from the host's environment, files or role.
func (s *Sink) sendS3(ctx context.Context, m Message) (string, error) {
	options := s3.Options{
		Region: cmp.Or(s.Region, "us-east-1"), HTTPClient: s.Client, Retryer: aws.NopRetryer{},
		Credentials:                credentials.NewStaticCredentialsProvider(s.AccessKeyID, s.Credential.Reveal(), ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, ContinueHeaderThresholdBytes: -1,
	}
	if s.URL.Reveal() != "" {
		options.BaseEndpoint, options.UsePathStyle = new(s.URL.Reveal()), true
	}
	body := append(m.join("\n"), '\n')
	// Every server knows this checksum, and a bucket with Object Lock insists on one.
	sum := md5.Sum(body) //nolint:gosec // As above.
	_, err := s3.New(options).PutObject(ctx, &s3.PutObjectInput{
		Bucket: &s.Bucket, Key: new(s.objectKey(m)), Body: bytes.NewReader(body),
		ContentType: new("application/x-ndjson"), ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
	})
	if err == nil {
		return "", nil
	}
	answer, ok := errors.AsType[*awshttp.ResponseError](err)
	if !ok || answer.HTTPStatusCode() == 0 {
		return "", unreached(err)
	}
	type coded interface {
		error
		ErrorCode() string
	}
	problem := ""
	if e, ok := errors.AsType[coded](err); ok && slices.Contains(s3Errors, e.ErrorCode()) {
		problem = e.ErrorCode()
	}
	return "", refused(m, answer.Response.Response, problem)
}
