package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/spf13/cobra"
)

// awsSettings stand for variables of AWS's SDK, which reads them itself. They are for the commands that have the flag `with`.
var awsSettings = []struct {
	flag, with, usage string
	// The first is the one to set. Any of them overrides the configuration file.
	variables []string
}{
	{"aws-credentials-file", "wrap-key", "credentials for S3 and KMS, in the form of ~/.aws/credentials", []string{"AWS_SHARED_CREDENTIALS_FILE"}},
	{"s3-endpoint", "store", "the URL of the store's S3 server, if it is not AWS's", []string{"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}},
	{"s3-region", "store", "the region of the store's bucket", []string{"AWS_REGION", "AWS_DEFAULT_REGION"}},
}

func addAWS(cmd *cobra.Command) {
	for _, s := range awsSettings {
		if flags := cmd.Flags(); flags.Lookup(s.with) != nil && flags.Lookup(s.flag) == nil {
			flags.String(s.flag, "", s.usage+" (or set "+s.variables[0]+")")
		}
	}
}

// useAWS checks those settings, and hands them to the SDK.
func useAWS(cmd *cobra.Command) (err error) {
	for _, s := range awsSettings {
		value, _ := cmd.Flags().GetString(s.flag)
		overridden := false
		for _, variable := range s.variables {
			overridden = overridden || os.Getenv(variable) != "" && hasConfigFile() && strings.HasPrefix(settings.Origin(s.flag), settings.File.Path+":")
		}
		if value != "" && !overridden {
			err = errors.Join(err, os.Setenv(s.variables[0], value))
		}
	}
	if endpoint, _ := cmd.Flags().GetString("s3-endpoint"); endpoint != "" {
		if u, bad := url.Parse(endpoint); bad != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
			err = errors.Join(err, errors.New("--s3-endpoint is not of the form https://HOST[:PORT]"))
		}
	}
	// The SDK would pass over a file that it can't use, and ask the host's metadata service instead.
	if path, _ := cmd.Flags().GetString("aws-credentials-file"); path != "" {
		profile := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
		found, bad := awsconfig.LoadSharedConfigProfile(cmd.Context(), profile, func(o *awsconfig.LoadSharedConfigOptions) {
			o.CredentialsFiles, o.ConfigFiles = []string{path}, []string{}
		})
		if bad != nil || !found.Credentials.HasKeys() {
			err = errors.Join(err, fmt.Errorf("--aws-credentials-file names no readable file with aws_access_key_id and aws_secret_access_key under [%s]", profile))
		}
	}
	return err
}
