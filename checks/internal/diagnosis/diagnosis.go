// Package diagnosis finds the cause of a failed call, and its cure. Certificates
// that we have seen are judged by what they hold. Of a handshake that failed, or
// a call that the API server made, there is only the error's text to go by.
package diagnosis

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Layer is how far a call got before it failed.
type Layer int

// The layers, in the order in which a call meets them.
const (
	// Unknown is an error that the table does not have.
	Unknown Layer = iota
	// Routing means that the Service leads to no endpoint.
	Routing
	// Network means that no connection was made, or nothing came back.
	Network
	// Hangup means that the backend took the connection, and closed it.
	Hangup
	// PlainText means that the port does not speak TLS.
	PlainText
	// ClientCertificate means that the backend turned the caller away.
	ClientCertificate
	// Handshake means that the two sides could not agree on a TLS connection.
	Handshake
	// Certificate means that the served chain is at fault, and not the bundle.
	Certificate
	// Bundle means that the caBundle is at fault.
	Bundle
	// Protocol means that the connection worked, and the answer was wrong.
	Protocol
)

// Diagnosis explains one kind of failure.
type Diagnosis struct {
	Layer       Layer
	Cause, Cure string
}

// Of explains the text of an error. Its Layer is Unknown if no row matches.
func Of(text string) Diagnosis {
	for _, row := range table {
		if slices.ContainsFunc(row.signs, func(sign string) bool { return strings.Contains(text, sign) }) {
			return row.Diagnosis
		}
	}
	return Diagnosis{}
}

// Message returns the text of an error reply, which is a Status or plain text.
func Message(body []byte) string {
	var status metav1.Status
	if err := json.Unmarshal(body, &status); err == nil && status.Message != "" {
		return status.Message
	}
	return string(body)
}
