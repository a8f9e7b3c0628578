package otlp

import (
	"context"
	"fmt"
	"log/slog"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Signal is a kind of telemetry.
type Signal string

// The signals.
const (
	Traces  Signal = "traces"
	Metrics Signal = "metrics"
	Logs    Signal = "logs"
)

// SendMetrics sends the metrics of any number of resources in one request.
func (c *Client) SendMetrics(ctx context.Context, metrics pmetric.Metrics) error {
	response, err := send(ctx, c, metrics.DataPointCount(),
		pmetricotlp.NewExportRequestFromMetrics(metrics), pmetricotlp.NewExportResponse(), pmetricotlp.NewGRPCClient(c.conn).Export)
	if err != nil {
		return err
	}
	return c.partialSuccess(response.PartialSuccess().RejectedDataPoints(), response.PartialSuccess().ErrorMessage())
}

// SendSpans sends spans in one request. It leaves out the empty attributes of their resources.
func (c *Client) SendSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return otlptrace.NewUnstarted(spanUploader{c}).ExportSpans(ctx, spans)
}

// spanUploader takes the spans that the SDK has converted.
type spanUploader struct{ *Client }

func (spanUploader) Start(context.Context) error { return nil }
func (spanUploader) Stop(context.Context) error  { return nil }

func (c spanUploader) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	request := ptraceotlp.NewExportRequest()
	encoded, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: spans})
	if err == nil {
		err = request.UnmarshalProto(encoded)
	}
	if err != nil {
		return err
	}
	for _, process := range request.Traces().ResourceSpans().All() {
		process.Resource().Attributes().RemoveIf(isEmpty)
	}
	response, err := send(ctx, c.Client, request.Traces().SpanCount(), request, ptraceotlp.NewExportResponse(), ptraceotlp.NewGRPCClient(c.conn).Export)
	if err != nil {
		return err
	}
	return c.partialSuccess(response.PartialSuccess().RejectedSpans(), response.PartialSuccess().ErrorMessage())
}

// SendLogs sends log events, whose bodies are strings, in one request. It leaves out the empty
// attributes of their resources.
func (c *Client) SendLogs(ctx context.Context, records []sdklog.Record) error {
	request := plogotlp.NewExportRequest()
	byProcess := map[attribute.Distinct]plog.LogRecordSlice{}
	for i := range records {
		record := &records[i]
		process := record.Resource().Equivalent()
		if _, ok := byProcess[process]; !ok {
			byProcess[process] = addProcess(request.Logs(), record)
		}
		copyLog(byProcess[process].AppendEmpty(), record)
	}
	response, err := send(ctx, c, len(records), request, plogotlp.NewExportResponse(), plogotlp.NewGRPCClient(c.conn).Export)
	if err != nil {
		return err
	}
	return c.partialSuccess(response.PartialSuccess().RejectedLogRecords(), response.PartialSuccess().ErrorMessage())
}

// addProcess adds a record's resource and scope, and returns the list for their records.
func addProcess(logs plog.Logs, record *sdklog.Record) plog.LogRecordSlice {
	process := logs.ResourceLogs().AppendEmpty()
	process.SetSchemaUrl(record.Resource().SchemaURL())
	Put(process.Resource().Attributes(), record.Resource().Attributes()...)
	process.Resource().Attributes().RemoveIf(isEmpty)
	scope := process.ScopeLogs().AppendEmpty()
	scope.Scope().SetName(record.InstrumentationScope().Name)
	scope.SetSchemaUrl(record.InstrumentationScope().SchemaURL)
	return scope.LogRecords()
}

func isEmpty(_ string, value pcommon.Value) bool { return value.AsString() == "" }

func copyLog(event plog.LogRecord, record *sdklog.Record) {
	event.SetEventName(record.EventName())
	event.SetTimestamp(pcommon.NewTimestampFromTime(record.Timestamp()))
	event.SetObservedTimestamp(pcommon.NewTimestampFromTime(record.ObservedTimestamp()))
	event.SetSeverityNumber(plog.SeverityNumber(record.Severity()))
	event.SetSeverityText(record.SeverityText())
	event.Body().SetStr(record.Body().AsString())
	event.SetTraceID(pcommon.TraceID(record.TraceID()))
	event.SetSpanID(pcommon.SpanID(record.SpanID()))
	event.SetFlags(plog.LogRecordFlags(record.TraceFlags()))
	event.SetDroppedAttributesCount(uint32(record.DroppedAttributes()))
	for a := range record.WalkAttributes {
		Put(event.Attributes(), a)
	}
}

// Put copies attributes, each of which is a number, a boolean or a string.
func Put(to pcommon.Map, attributes ...attribute.KeyValue) {
	to.EnsureCapacity(len(attributes))
	for _, a := range attributes {
		switch key := string(a.Key); a.Value.Type() {
		case attribute.INT64:
			to.PutInt(key, a.Value.AsInt64())
		case attribute.FLOAT64:
			to.PutDouble(key, a.Value.AsFloat64())
		case attribute.BOOL:
			to.PutBool(key, a.Value.AsBool())
		default:
			to.PutStr(key, a.Value.AsString())
		}
	}
}

// partialSuccess returns a [Refusal] if items were rejected. A message without any is a warning,
// of which the first is logged.
func (c *Client) partialSuccess(rejected int64, message string) error {
	if rejected > 0 {
		return &Refusal{fmt.Errorf("the receiver rejected %d items: %.200q", rejected, message), int(rejected)}
	}
	if message != "" && !c.warned.Load() {
		c.warned.Store(true)
		slog.Warn("the OTLP receiver warns", "signal", c.Signal, "message", message)
	}
	return nil
}
