// Package otlp sends spans, log events and metrics over OTLP, as the OTEL_* variables say.
//
// The SDK's exporters do not serve here. That for metrics puts one resource in a request, which for
// a thousand processes is a thousand round trips, and none tells how much a receiver rejected.
package otlp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/klauspost/compress/gzip"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	protobuf = "application/x-protobuf"
	// maxResponse is how much of an answer is read, as much as gRPC takes.
	maxResponse  = 4 << 20
	maxRedirects = 10
)

// Client sends one signal, one request at a time. It retries as the specification says, within
// the request's timeout.
type Client struct {
	Signal Signal

	header  http.Header
	timeout time.Duration
	// conn is nil for HTTP, which uses the next three. zip is nil unless requests are compressed.
	conn *grpc.ClientConn
	http *http.Client
	url  string
	zip  *gzip.Writer

	hurried, warned atomic.Bool
}

// Refusal is a receiver's answer that it will never take some of a request's items. No part of
// that request may be sent again, whereas after any other error it may.
type Refusal struct {
	error
	Items int
}

// Hurry ends the retries for an HTTP receiver that cannot be reached, so that it delays no exit.
func (c *Client) Hurry() { c.hurried.Store(true) }

// Shutdown closes the connections.
func (c *Client) Shutdown(context.Context) error {
	if c.conn != nil {
		return c.conn.Close()
	}
	c.http.CloseIdleConnections()
	return nil
}

// The requests and responses of pdata's three signals.
type (
	request  interface{ MarshalProto() ([]byte, error) }
	response interface{ UnmarshalProto([]byte) error }
)

// send delivers a request of so many items, by export over gRPC. Over HTTP, it fills and returns empty.
func send[Q request, R response](ctx context.Context, c *Client, items int, request Q, empty R,
	export func(context.Context, Q, ...grpc.CallOption) (R, error),
) (R, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	attempt := func() (R, error) {
		headers := metadata.MD{}
		for key, values := range c.header {
			headers.Set(key, values...) // in lower case
		}
		response, err := export(metadata.NewOutgoingContext(ctx, headers), request)
		return response, judgeStatus(err, items)
	}
	if c.conn == nil {
		body, err := request.MarshalProto()
		if err != nil {
			return empty, &Refusal{err, items}
		}
		body = c.compress(body)
		attempt = func() (R, error) { return empty, c.post(ctx, body, items, empty) }
	}
	response, err := backoff.Retry(ctx, attempt, backoff.WithMaxElapsedTime(c.timeout))
	if gaveUp := backoff.AsRetryError(err); gaveUp != nil {
		err = gaveUp.LastErr
	}
	return response, err
}

// judgeStatus tells backoff what a gRPC error means for the next attempt.
func judgeStatus(err error, items int) error {
	answer := status.Convert(err)
	var asked *errdetails.RetryInfo
	for _, detail := range answer.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			asked = info
		}
	}
	switch answer.Code() {
	case codes.OK:
		return nil
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss:
		return retryAfter(asked.GetRetryDelay().AsDuration(), err)
	case codes.ResourceExhausted:
		if asked != nil { // without it, the request is too large
			return retryAfter(asked.GetRetryDelay().AsDuration(), err)
		}
	}
	return backoff.Permanent(&Refusal{err, items})
}

// post makes one attempt over HTTP. Its error tells backoff what to do next.
func (c *Client) post(ctx context.Context, body []byte, items int, into response) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(err)
	}
	request.Header = c.header
	answer, err := c.http.Do(request)
	if err != nil && c.hurried.Load() {
		return backoff.Permanent(err)
	}
	if err != nil {
		return err
	}
	defer answer.Body.Close() //nolint:errcheck // only read

	// The status says what became of the request, whatever becomes of the body.
	text, _ := io.ReadAll(io.LimitReader(answer.Body, maxResponse))
	if answer.StatusCode/100 == 2 {
		if answer.Header.Get("Content-Type") == protobuf {
			_ = into.UnmarshalProto(text)
		}
		return nil
	}
	err = fmt.Errorf("%s answered %s: %.200q", c.url, answer.Status, text)
	switch answer.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return retryAfter(parseDelay(answer.Header.Get("Retry-After")), err)
	}
	return backoff.Permanent(&Refusal{err, items})
}

// keepPosting follows only the redirects that keep the request's body. Any other, as to a login page,
// would end in a success with nothing delivered.
func keepPosting(next *http.Request, before []*http.Request) error {
	if next.Method != http.MethodPost || len(before) == maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// parseDelay reads seconds or a date. For anything else, its result is not positive.
func parseDelay(text string) time.Duration {
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	date, _ := http.ParseTime(text)
	return time.Until(date)
}

// retryAfter has the next attempt wait as long as the receiver asked, if it did.
func retryAfter(asked time.Duration, err error) error {
	if asked <= 0 {
		return err
	}
	return backoff.RetryAfter(asked, err)
}

// compress cannot fail, since it writes to memory.
func (c *Client) compress(body []byte) []byte {
	if c.zip == nil {
		return body
	}
	var out bytes.Buffer
	c.zip.Reset(&out)
	_, _ = c.zip.Write(body)
	_ = c.zip.Close()
	return out.Bytes()
}
