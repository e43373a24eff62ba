import type { BreakerState } from '../events.js';
import { RETRY_AFTER_JITTER_RATIO } from '../retry/backoff.js';
import { getRandomBetween, type TimeAndRandomness } from '../runtime/runtime-services.js';
import type { Limiter, LimiterDecision, LimiterStats, LimiterTask, Outcome } from './limiter.js';
import { RollingWindow } from './rolling-window.js';

const SEVERITY: Record<BreakerState, number> = { closed: 0, 'half-open': 1, open: 2 };

/** A dependency that sends `Retry-After` is available, and callers that wait for that delay already limit its load. */
function isHonouredThrottling({ failure, options }: LimiterTask): boolean {
  if (failure?.kind !== 'throttled' || (failure.retryAfter ?? Infinity) > options.maxRetryAfter) return false;
  return options.maxAttempts > 1 || options.shareRetryAfter;
}

/** Rejects attempts after many have failed, and grants one probe for each open duration. */
export class CircuitBreaker implements Limiter {
  state: BreakerState = 'closed';
  private window: RollingWindow;
  private nextProbeAt = 0;
  /** When each probe stops blocking the next one. The outcome of a probe that ends later still counts. */
  private readonly probes = new Map<LimiterTask, number>();

  constructor(
    private readonly options: Readonly<Record<'failureRate' | 'minCalls' | 'window' | 'openFor', number>>,
    private readonly services: TimeAndRandomness,
    private readonly onChange: (state: BreakerState) => void,
  ) {
    this.window = new RollingWindow(options.window, services);
  }

  acquire(task: LimiterTask): LimiterDecision {
    if (this.state === 'closed') return 'granted';
    const now = this.services.clock.now();
    if (now < this.nextProbeAt) {
      const retryAfter = this.state === 'open' ? Math.ceil(this.nextProbeAt - now) : undefined;
      return { reason: 'circuit-open', retryAfter };
    }
    this.nextProbeAt = now + this.options.openFor;
    this.probes.set(task, this.nextProbeAt);
    if (this.state === 'open') this.setState('half-open');
    return 'granted';
  }

  isPermitValid(task: LimiterTask): boolean {
    return this.state === 'closed' || this.probes.has(task);
  }

  release(task: LimiterTask, attemptOutcome: Outcome): void {
    const outcome = isHonouredThrottling(task) ? 'inconclusive' : attemptOutcome;
    if (this.state === 'closed') {
      if (outcome !== 'inconclusive') this.countAttempt(outcome === 'healthy');
      return;
    }
    const isLatestProbe = this.probes.get(task) === this.nextProbeAt;
    if (!this.probes.delete(task)) return;
    if (outcome === 'healthy') this.close();
    else if (outcome === 'failed') this.open();
    else if (isLatestProbe) this.nextProbeAt = 0;
  }

  addStats(stats: LimiterStats): void {
    const { state } = this;
    if (SEVERITY[state] >= SEVERITY[stats.circuitBreaker?.state ?? 'closed']) stats.circuitBreaker = { state };
  }

  private countAttempt(isHealthy: boolean): void {
    this.window.add(isHealthy);
    if (isHealthy) return;
    const { totalCount, healthyCount } = this.window;
    const { minCalls, failureRate } = this.options;
    if (totalCount >= minCalls && (totalCount - healthyCount) / totalCount >= failureRate) this.open();
  }

  open(): void {
    const jitterFactor = getRandomBetween(this.services, 1, 1 + RETRY_AFTER_JITTER_RATIO);
    this.nextProbeAt = this.services.clock.now() + this.options.openFor * jitterFactor;
    this.probes.clear();
    this.setState('open');
  }

  close(): void {
    this.window = new RollingWindow(this.options.window, this.services);
    this.probes.clear();
    this.setState('closed');
  }

  private setState(state: BreakerState): void {
    this.state = state;
    this.onChange(state);
  }
}
