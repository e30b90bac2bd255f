package vault

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/kms"

	"hutch.dev/hutch/internal/outbound"
)

// awsKMS is a symmetric key in AWS KMS. Its credentials and endpoint come from the usual AWS variables and files.
type awsKMS struct {
	arn    string
	client *kms.Client
}

func newKMS(ctx context.Context, keyARN string, network *outbound.Network) (Wrapper, error) {
	// An alias could be pointed at another key, which can't unwrap what this one has wrapped.
	parsed, err := arn.Parse(keyARN)
	if err != nil || parsed.Service != "kms" || !strings.HasPrefix(parsed.Resource, "key/") {
		return nil, fmt.Errorf("%q is not a key's ARN, as in arn:aws:kms:REGION:ACCOUNT:key/ID", keyARN)
	}
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy, t.DialContext, t.TLSClientConfig.RootCAs = nil, network.DialOwn, network.Roots().Clone()
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(parsed.Region), config.WithHTTPClient(client))
	return awsKMS{keyARN, kms.NewFromConfig(settings)}, err
}

func (k awsKMS) ID() string { return "kms:" + k.arn }

// encryptionContext binds a key to its org, and shows the org in CloudTrail.
func encryptionContext(orgID string) map[string]string { return map[string]string{"hutch:org": orgID} }

func (k awsKMS) Wrap(ctx context.Context, orgID string, key []byte) ([]byte, error) {
	out, err := k.client.Encrypt(ctx, &kms.EncryptInput{KeyId: &k.arn, Plaintext: key, EncryptionContext: encryptionContext(orgID)})
	if err != nil {
		return nil, err
	}
	return out.CiphertextBlob, nil
}

func (k awsKMS) Unwrap(ctx context.Context, orgID string, wrapped []byte) ([]byte, error) {
	out, err := k.client.Decrypt(ctx, &kms.DecryptInput{KeyId: &k.arn, CiphertextBlob: wrapped, EncryptionContext: encryptionContext(orgID)})
	if err != nil {
		return nil, err
	}
	return out.Plaintext, nil
}
