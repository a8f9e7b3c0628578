// The API's objects as the page reads them. /api/v1/openapi.json is their definition.

type Liveness = 'idle' | 'running' | 'saturated' | 'spinning' | 'stalled' | 'exited';
type Child = Node | string | number | false | null | undefined | Child[];
type Counts = Record<string, number>;

interface Identity {
  loop: string; pid: number; tid?: number; service: string; thread?: string; script?: string; executable?: string;
  runtime: string; runtime_version?: string; container_id?: string; container_name?: string; pod?: string; namespace?: string;
}
interface Vitals {
  liveness: Liveness; severity: number; utilization?: number; lag_ms?: number; pool_queued?: number; pool_starved?: boolean;
}
interface Trouble { id: string; state: string; start: string; duration_ms: number; cause?: string; summary: string }
interface Pulse { now?: Vitals; heartbeat?: string; last_stall?: Trouble }
interface Row extends Identity, Pulse { shared_poller?: boolean; quiet?: boolean; time?: string }
interface Spread { count: number; total_ms: number; p50_ms: number; p99_ms: number; max_ms: number }
interface PhaseSummary extends Spread { estimated?: boolean }
interface Loop extends Row {
  time: string; start: string; liveness: Liveness; iterations: number; utilization?: number;
  stretches?: Spread; stalls?: Counts; phase?: string; phases?: Record<string, PhaseSummary>; phase_note?: string;
  handles?: Counts; requests?: Counts;
  pool?: { threads: number; busy: number; queued?: number; peak_queued?: number; note?: string };
}
interface Frame { function: string; file?: string; line?: number; start_line?: number; code_id?: string; package?: string; module?: string; user?: boolean }
interface Sample { stack: Frame[] | null; count: number; ms?: number }
interface LoopEvent extends Identity {
  type: string; id: string; state: 'ongoing' | 'ended'; time: string; start: string;
  duration_ms: number; began_before_attach?: boolean; count?: number; total_ms?: number; fingerprint: string; summary: string;
  phase?: string; cause?: string; breakdown_ms?: Counts; syscall?: string; target?: string; overload?: boolean;
  handle?: string; callback?: string; stack?: Frame[]; stack_cut?: boolean; stack_note?: string; samples?: Sample[];
  flight?: { start: string; wait_ms: number; phases_ms?: Counts }[]; turns_per_second?: number;
  threads?: number; max_queued?: number; max_wait_ms?: number; held_by?: string; work?: string;
  workers?: { tid?: number; job?: string; syscall?: string; target?: string; stack?: Frame[] }[];
}
interface Kind { type: string; label: string; plural: string; has_cause: boolean }
interface Explained extends LoopEvent { advice: string; culprit?: Frame }
interface EventList { events: LoopEvent[]; next?: string; note?: string }
interface Problem { fingerprint: string; count: number; total_ms: number; first: string; last: string; worst: LoopEvent }
interface Series { start: string; step_s: number; watched: boolean[]; columns: Record<string, Record<string, number[]>> }
interface Fault { name: string; title: string; description: string; on: boolean }
interface Status { host: string; started: string; durable: boolean; history_problem?: string; drops: Counts; faults?: Fault[] }

/** A page draws itself into `root`, and stops all that it began when `signal` aborts. */
interface Page { root: HTMLElement; id: string; query: URLSearchParams; signal: AbortSignal }
