import { getGlobalState } from '../../util/global-state.js';
import { type Effect, EffectLog } from './effect-log.js';
import { IDEMPOTENT_METHODS, ObservedRequest } from './observed-request.js';
import { observerSubscription } from './observer-subscription.js';
import { getCurrentScope, getStartingScope, Scope } from './scope.js';

const NO_LOGS: readonly EffectLog[] = [];

/** Counts the writes that may belong to any attempt that was open when they started. */
const unattributedRequests = getGlobalState('unattributed-requests', () => ({ count: 0 }));

/** The scope of one attempt. It records what the attempt does. */
export class AttemptScope extends Scope {
  /** What the attempt's unfinished work did after the scope had closed, as another branch of a `Promise.all` can. */
  declare lateEffects?: EffectLog;
  /** The open attempts of inner calls that are not idempotent. They can outlive this scope. */
  declare innerWriteCount?: number;
  declare private isInnerWrite?: true;
  /** The logs of the attempt that reads this attempt's stream, if it did not create the stream. */
  declare private consumerLogs?: readonly EffectLog[] | undefined;
  private readonly unattributedCountAtStart = unattributedRequests.count;

  /** `hidesEffects`: the call is idempotent without relying on a key, so an enclosing attempt may repeat it too. */
  constructor(
    parent: Scope | undefined,
    canExpire: boolean,
    public hidesEffects: boolean,
  ) {
    // A closed attempt has no effect on this one, but must still learn of its effects.
    super(parent ?? getStartingAttemptScope(), canExpire);
    observerSubscription.retain();
    const outer = hidesEffects ? undefined : asAttemptScope(this.parent);
    if (!outer) return;
    this.isInnerWrite = true;
    outer.innerWriteCount = (outer.innerWriteCount ?? 0) + 1;
  }

  override get observedEffects(): EffectLog | undefined {
    if (unattributedRequests.count !== this.unattributedCountAtStart) this.getEffectLog().hasUnattributedRequest = true;
    return super.observedEffects;
  }

  /** A write and its steps are left to finish after an inherited deadline. */
  override get abortDeadline(): number {
    return this.hidesEffects ? super.abortDeadline : this.deadline;
  }

  override close(): void {
    if (!this.isOpen) return;
    observerSubscription.release();
    if (this.isInnerWrite) (this.parent as AttemptScope).innerWriteCount!--;
    if (this.consumerLogs) this.consumerLogs = undefined;
    super.close();
  }

  /** The effects of the next read also count for `consumer`, as those of a generator without a policy do. */
  setConsumer(consumer: AttemptScope | undefined): void {
    this.consumerLogs = consumer && consumer !== this.parent ? [...new Set(consumer.collectLogs(true))] : undefined;
  }

  /** Tells this attempt, and those around it, that a write may have been applied. Returns a function to retract that. */
  recordEffect(evidence: string): () => void {
    const effect: Effect = { evidence };
    const logs = this.collectLogs(true);
    for (const log of logs) log.addEffect(effect);
    return () => {
      for (const log of logs.splice(0)) log.removeEffect(effect);
    };
  }

  observeRequest(method: string, isTelemetry: () => boolean): ObservedRequest | undefined {
    const isUnsafe = !IDEMPOTENT_METHODS.has(method);
    if (isUnsafe && isTelemetry()) return undefined;
    return new ObservedRequest(method, isUnsafe ? this.collectLogs(true) : NO_LOGS, this.collectLogs(false));
  }

  private collectLogs(isEffect: boolean): EffectLog[] {
    if (!this.isOpen) return isEffect ? [(this.lateEffects ??= new EffectLog())] : [];
    if (isEffect && this.hidesEffects) return [this.getEffectLog()];
    const logs = [this.getEffectLog(), ...(asAttemptScope(this.parent)?.collectLogs(isEffect) ?? [])];
    return isEffect && this.consumerLogs ? logs.concat(this.consumerLogs) : logs;
  }
}

/** Tests the shape, because the ESM and CommonJS builds each have their own classes. */
export function asAttemptScope(scope: Scope | undefined): AttemptScope | undefined {
  return scope && 'hidesEffects' in scope ? (scope as AttemptScope) : undefined;
}

export function getCurrentAttemptScope(): AttemptScope | undefined {
  return asAttemptScope(getCurrentScope());
}

/** Returns the attempt that started the current code, even if that attempt has ended. */
export function getStartingAttemptScope(): AttemptScope | undefined {
  return asAttemptScope(getStartingScope());
}

/** Tells every open attempt that a write has started which may be its own. */
export function recordUnattributedRequest(): void {
  unattributedRequests.count++;
}
