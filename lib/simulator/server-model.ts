import { isDuringFault, type SimulatedCall, type Workload } from './workload.js';

const FAST_REJECTION_MS = 2;

const ERROR_PROPERTIES = {
  rejected: { code: 'ECONNREFUSED', syscall: 'connect', message: 'connect ECONNREFUSED' },
  timeout: { name: 'TimeoutError', message: 'The operation was aborted due to timeout' },
  throttled: { status: 429, message: 'Too Many Requests' },
  'retry-after': { status: 429, headers: { 'retry-after': '1' }, message: 'Too Many Requests' },
};

type FailureOutcome = keyof typeof ERROR_PROPERTIES;

/** The outcome of an attempt, and the time until its client sees it. */
export interface ServerResponse {
  readonly outcome: 'ok' | FailureOutcome;
  readonly durationMs: number;
  /** Runs when the attempt ends. It returns false if another attempt has committed the same key meanwhile. */
  readonly commit?: () => boolean;
}

/** The error has no stack trace, which would cost more than the rest of an attempt. */
export function createError(outcome: FailureOutcome): Error {
  return Object.assign(Object.create(Error.prototype) as Error, ERROR_PROPERTIES[outcome]);
}

export class ServerModel {
  private queueEmptyAt = 0;
  private tokens: number;
  private refilledAt = 0;
  private readonly lockVersions: Int32Array;

  constructor(
    private readonly workload: Workload,
    private readonly random: () => number,
  ) {
    this.tokens = workload.rateLimit;
    this.lockVersions = new Int32Array(workload.lockCount);
  }

  handleAttempt(call: SimulatedCall, now: number): ServerResponse {
    const { workload } = this;
    if (this.isInjectedFailure(call, now)) return this.fail(workload.failsByTimeout ? 'timeout' : 'rejected');
    if (workload.rateLimit && !this.takeToken(now))
      return this.fail(workload.hasRetryAfter ? 'retry-after' : 'throttled');
    if (workload.serviceTime) return this.enqueue(now);
    const commit = workload.lockCount && call.isBatch ? this.readLock(call) : undefined;
    return { outcome: 'ok', durationMs: this.drawLatency(), commit };
  }

  private isInjectedFailure(call: SimulatedCall, now: number): boolean {
    const { failureCount, failureRate, failingKeyShare } = this.workload;
    if (call.isBatch && call.attemptCount <= failureCount) return true;
    return isDuringFault(this.workload, now) && (call.key < failingKeyShare || this.random() < failureRate);
  }

  private fail(outcome: FailureOutcome): ServerResponse {
    const { latency, timeout, isRejectionFast } = this.workload;
    if (outcome === 'timeout') return { outcome, durationMs: latency + timeout };
    return { outcome, durationMs: isRejectionFast ? FAST_REJECTION_MS : this.drawLatency() };
  }

  /** The server also works on requests whose clients have timed out. */
  private enqueue(now: number): ServerResponse {
    const { workload } = this;
    const { timeout, shedDelay, shedCost } = workload;
    const start = Math.max(now, this.queueEmptyAt);
    const queueDelay = start - now;
    const serviceTime = workload.serviceTime / (isDuringFault(workload, start) ? workload.faultCapacity : 1);
    if (shedDelay && queueDelay > shedDelay) {
      // The queue delay of a server that sheds is bounded.
      this.queueEmptyAt = Math.min(start + serviceTime * shedCost, now + 2 * shedDelay + serviceTime);
      return this.fail('rejected');
    }
    this.queueEmptyAt = start + serviceTime;
    const durationMs = this.drawLatency() + Math.min(queueDelay, timeout);
    return { outcome: queueDelay > timeout ? 'timeout' : 'ok', durationMs };
  }

  private takeToken(now: number): boolean {
    const { rateLimit } = this.workload;
    this.tokens = Math.min(rateLimit, this.tokens + ((now - this.refilledAt) * rateLimit) / 1000);
    this.refilledAt = now;
    if (this.tokens < 1) return false;
    this.tokens--;
    return true;
  }

  private readLock({ key }: SimulatedCall): () => boolean {
    const { lockVersions } = this;
    const index = Math.floor(key * lockVersions.length);
    const version = lockVersions[index]!;
    return () => {
      if (lockVersions[index] !== version) return false;
      lockVersions[index] = version + 1;
      return true;
    };
  }

  private drawLatency(): number {
    const { latency, latencySigma } = this.workload;
    if (latencySigma === 0) return latency;
    const normal = Math.sqrt(-2 * Math.log(1 - this.random())) * Math.cos(2 * Math.PI * this.random());
    return latency * Math.exp(latencySigma * normal);
  }
}
