package cabundle

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustParseKeys(t *testing.T, data map[string][]byte) keyedCerts {
	parsed, err := parseKeys(data)
	require.NoError(t, err)
	return parsed
}

func TestASourceWithManyCertificates(t *testing.T) {
	ca := newCA("ours")
	for name, test := range map[string]struct {
		others   int
		sameName bool
		fault    string
	}{
		"the public roots": {others: 150},
		"too many":         {others: 1500, fault: "may hold at most 1000"},
		"all of one name":  {others: 50, sameName: true, fault: "have the same name"},
	} {
		roots := []*signer{ca}
		for i := range test.others {
			if test.sameName {
				i = 0
			}
			roots = append(roots, newCA(fmt.Sprint("root ", i)))
		}

		m := inSecret(data{"tls.crt": pemOf(ca.leaf()), "ca.crt": pemOf(roots...)}, "")

		if test.fault == "" {
			require.Nil(t, m.fault, name)
			assert.True(t, m.cas[0].roots.Has(chain(ca)[0]), name)
		} else {
			require.NotNil(t, m.fault, name)
			assert.Contains(t, m.fault.message, test.fault, name)
		}
	}
}
