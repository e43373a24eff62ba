/** The traffic, the server and the fault of one run. Times are milliseconds from its start. */
export interface Workload {
  /** Processes, each with its own policy. */
  clientCount: number;
  /** The rate of Poisson arrivals over all clients, until `arrivalEnd`. */
  callsPerSecond: number;
  arrivalEnd: number;
  /** Calls that start evenly over `launchDuration`, from `faultStart`. If there are any, no other call is scored. */
  batchSize: number;
  launchDuration: number;
  /** Workers that make one call at a time, and `jobCount` calls in total. */
  workerCount: number;
  jobCount: number;
  /** Only calls that start in this interval count towards the success rate and the latency. */
  scoreStart: number;
  scoreEnd: number;

  /** The median latency of an idle server, and the sigma of its log-normal distribution. */
  latency: number;
  latencySigma: number;
  /** How much longer than `latency` a client waits. */
  timeout: number;
  /** A failure is a timeout, not a rejection. */
  failsByTimeout: boolean;
  /** A rejection takes 2 ms, not `latency`. */
  isRejectionFast: boolean;
  /** The server's time for each request of its FIFO queue. At 0 it has no queue. */
  serviceTime: number;
  /** The queue delay above which the server sheds a request, or 0 if it never does. */
  shedDelay: number;
  /** The cost of a shed request, as a share of `serviceTime`. */
  shedCost: number;
  /** The requests per second that the server accepts, or 0 for no limit. */
  rateLimit: number;
  hasRetryAfter: boolean;
  /** The number of optimistic locks that the batch contends for. */
  lockCount: number;
  /** How often each call of the batch fails. */
  failureCount: number;

  faultStart: number;
  faultEnd: number;
  /** The share of attempts that fail during the fault. */
  failureRate: number;
  /** The share of calls whose attempts all fail during the fault. They are not scored. */
  failingKeyShare: number;
  /** The share of its capacity that the server has during the fault. */
  faultCapacity: number;
}

export function createWorkload(fields: Partial<Workload>): Workload {
  return {
    clientCount: 1,
    callsPerSecond: 0,
    arrivalEnd: 0,
    batchSize: 0,
    launchDuration: 0,
    workerCount: 0,
    jobCount: 0,
    scoreStart: 0,
    scoreEnd: Infinity,
    latency: 20,
    latencySigma: 0,
    timeout: 1000,
    failsByTimeout: false,
    isRejectionFast: false,
    serviceTime: 0,
    shedDelay: 0,
    shedCost: 0,
    rateLimit: 0,
    hasRetryAfter: false,
    lockCount: 0,
    failureCount: 0,
    faultStart: 0,
    faultEnd: 0,
    failureRate: 0,
    failingKeyShare: 0,
    faultCapacity: 1,
    ...fields,
  };
}

export function isDuringFault({ faultStart, faultEnd }: Workload, time: number): boolean {
  return time >= faultStart && time < faultEnd;
}

export interface SimulatedCall {
  readonly startedAt: number;
  readonly isBatch: boolean;
  /** From 0 to 1. It selects the call's lock, and whether its key always fails. */
  readonly key: number;
  attemptCount: number;
}
