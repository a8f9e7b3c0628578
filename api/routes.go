package api

import (
	"context"
	"maps"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/loopscope/loopscope/api/internal/params"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

const base = "/api/v1"

// reply is a response that is its body alone.
type reply[T any] struct{ Body T }

func answer[T any](body T) (*reply[T], error) { return &reply[T]{body}, nil }

func unavailable(err error) error { return huma.Error503ServiceUnavailable(noteOn(err)) }

// missing returns the answer to a look-up that failed, or found nothing.
func missing(what string, err error) error {
	if err != nil {
		return unavailable(err)
	}
	return huma.Error404NotFound("no such " + what + "; it may be older than the history")
}

func get(id, path, summary string) huma.Operation {
	return huma.Operation{Method: http.MethodGet, OperationID: id, Path: base + path, Summary: summary}
}

// register adds the operations, and the OpenAPI document that is made from them.
func (s *Server) register(router *gin.Engine, guarded *gin.RouterGroup) *huma.OpenAPI {
	config := huma.DefaultConfig("loopscope", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = base+"/openapi", "", "", nil
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[[]instrument.Phase](), reflect.TypeFor[[]string]()) // not bytes
	config.Servers = []*huma.Server{{URL: "../.."}}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Security = []map[string][]string{{"token": {}}}
	config.RejectUnknownQueryParameters = true
	config.Transformers = append(config.Transformers, badRequestBody)
	guarded.Use(func(c *gin.Context) {
		if err := params.Check(c.Request.URL.RawQuery); err != nil {
			c.Header("Content-Type", "application/problem+json")
			c.AbortWithStatusJSON(err.GetStatus(), err)
		}
	})
	api := humagin.NewWithGroup(router, guarded, config)
	api.UseMiddleware(func(c huma.Context, next func(huma.Context)) { next(badRequestStatus{c}) })

	huma.Register(api, get("get-status", "/status", "The server's health, and what it has dropped"), s.getStatus)
	huma.Register(api, get("list-loops", "/loops", "The loops, worst first"), s.listLoops)
	huma.Register(api, get("get-loop", "/loops/{id}", "One loop, watched or remembered"), s.getLoop)
	huma.Register(api, get("get-series", "/loops/{id}/series", "What a loop did over time"), s.getSeries)
	huma.Register(api, get("list-events", "/events", "Events, newest first"), s.listEvents)
	huma.Register(api, get("get-event", "/events/{id}", "One event, with its samples and advice"), s.getEvent)
	huma.Register(api, yielding(get("get-event-text", "/events/{id}/text", "One event as text for a ticket"),
		"text/plain", "The verdict, the advice and the stack.", &huma.Schema{Type: huma.TypeString}), s.getText)
	huma.Register(api, yielding(get("get-event-pprof", "/events/{id}/pprof", "One event's samples as a pprof profile"),
		"application/octet-stream", "A gzipped profile.proto.", &huma.Schema{Type: huma.TypeString, Format: "binary"}), s.getProfile)
	huma.Register(api, get("list-problems", "/problems", "Events by fingerprint, most time lost first"), s.listProblems)
	huma.Register(api, get("list-kinds", "/kinds", "The types of event, and what each is called"), listKinds)
	huma.Register(api, streamOperation(api.OpenAPI().Components.Schemas), s.stream)
	if s.options.Faults != nil {
		huma.Register(api, huma.Operation{
			Method: http.MethodPut, OperationID: "set-fault", Path: base + "/faults/{name}", Summary: "Switch a fault on or off",
		}, s.setFault)
	}
	return api.OpenAPI()
}

// yielding declares that an operation answers with something other than JSON.
func yielding(op huma.Operation, contentType, description string, schema *huma.Schema) huma.Operation {
	op.Responses = map[string]*huma.Response{"200": {Description: description, Content: map[string]*huma.MediaType{contentType: {Schema: schema}}}}
	return op
}

func streamOperation(schemas huma.Registry) huma.Operation {
	data := new(huma.Schema)
	for _, message := range []any{timeline.Table{}, timeline.Tick{}, timeline.News{}} {
		data.AnyOf = append(data.AnyOf, schemas.Schema(reflect.TypeOf(message), true, ""))
	}
	return yielding(get("stream", "/stream", "The live table and events, as server-sent events"), "text/event-stream",
		`One "table" (Table), then a "tick" (Tick) each second and an "event" (News) for each report.`, data)
}

// huma answers bad parameters with 422. Its own switch for that is global, and the program
// that mounts this server may use huma too.
type (
	humaContext      = huma.Context
	badRequestStatus struct{ humaContext }
)

func (c badRequestStatus) Unwrap() huma.Context { return c.humaContext }

func (c badRequestStatus) SetStatus(status int) {
	if status == http.StatusUnprocessableEntity {
		status = http.StatusBadRequest
	}
	c.humaContext.SetStatus(status)
}

func badRequestBody(_ huma.Context, _ string, body any) (any, error) {
	if e, ok := body.(*huma.ErrorModel); ok && e.Status == http.StatusUnprocessableEntity {
		e.Status, e.Title = http.StatusBadRequest, http.StatusText(http.StatusBadRequest)
	}
	return body, nil
}

// status describes the server.
type status struct {
	Host           string            `json:"host"`
	Started        time.Time         `json:"started"`
	Durable        bool              `json:"durable" doc:"Whether history outlives the process."`
	HistoryProblem string            `json:"history_problem,omitempty"`
	Drops          map[string]uint64 `json:"drops" doc:"What could not be kept, by what it was."`
	Faults         []Fault           `json:"faults,omitempty" doc:"The demo's switches."`
}

func (s *Server) getStatus(context.Context, *struct{}) (*reply[status], error) {
	_, inMemory := s.options.History.(*timeline.Memory)
	events, series := s.timeline.Unsaved()
	body := status{
		Host: s.host, Started: s.timeline.Started, Durable: !inMemory, HistoryProblem: s.options.HistoryProblem,
		Drops: map[string]uint64{"slow_stream_readers": s.hub.dropped.Load(), "unsaved_events": events, "unsaved_series": series},
	}
	maps.Copy(body.Drops, s.source.Drops())
	if err := s.timeline.HistoryProblem(); err != nil {
		body.HistoryProblem = err.Error()
	}
	if s.options.Faults != nil {
		body.Faults = s.options.Faults.List()
	}
	return answer(body)
}

// Faults is a set of faults that can be brought on, as in the demo. It is safe for concurrent use.
type Faults interface {
	List() []Fault
	// Set switches a fault. It fails only if there is none of that name.
	Set(name string, on bool) error
}

// Fault is one switch.
type Fault struct {
	Name        string `json:"name"` // safe in a URL
	Title       string `json:"title"`
	Description string `json:"description"`
	On          bool   `json:"on"`
}

func (s *Server) setFault(_ context.Context, in *struct {
	Name string `path:"name"`
	Body struct {
		On bool `json:"on"`
	}
}) (*reply[[]Fault], error) {
	if err := s.options.Faults.Set(in.Name, in.Body.On); err != nil {
		return nil, huma.Error404NotFound(err.Error())
	}
	return answer(s.options.Faults.List())
}
