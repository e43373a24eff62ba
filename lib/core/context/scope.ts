import { AsyncLocalStorage, AsyncResource, executionAsyncId } from 'node:async_hooks';
import { getErrorChain } from '../../classification/error-chain.js';
import { getGlobalState } from '../../util/global-state.js';
import { isObject } from '../../util/properties.js';
import type { GiveUpInfo } from '../retry/give-up-registry.js';
import { EffectLog } from './effect-log.js';

export interface Cancellation {
  readonly reason: unknown;
  /** Set inside a write that is left to finish: each of its remaining steps still gets one attempt. */
  readonly allowsFirstAttempts: boolean;
}

/** A call that is open in a scope. */
export interface ScopeMember {
  handleScopeCancellation(cancellation: Cancellation): void;
}

/** The state that most scopes never need. */
class ScopeDetails {
  readonly effects = new EffectLog();
  members: Set<ScopeMember> | undefined;
  cancellation: Cancellation | undefined;
  lastFailure: unknown;
  permit: object | undefined;
  hasConsumedInput = false;
  lastExhausted: { readonly error: unknown; readonly info: GiveUpInfo } | undefined;
  exhaustedByError: WeakMap<object, GiveUpInfo> | undefined;
}

const storage = getGlobalState('scope-storage', () => new AsyncLocalStorage<Scope | undefined>());

export function captureContext(): AsyncResource {
  // The ID is the default value, but passing it skips the parsing of options.
  return new AsyncResource('nestjs-safe-retry', executionAsyncId());
}

/** Returns the innermost attempt or request that started the current code, even if it has ended. */
export function getStartingScope(): Scope | undefined {
  return storage.getStore();
}

/** Returns the innermost attempt or request that the current code belongs to, unless it has ended. */
export function getCurrentScope(): Scope | undefined {
  const scope = storage.getStore();
  return scope?.isOpen ? scope : undefined;
}

/**
 * Runs `callback` outside any attempt and any request deadline, and returns its result. Its requests do not count as
 * effects of the current attempt, and its calls are not cancelled with that attempt.
 */
export function runDetached<T>(callback: () => T): T {
  return storage.run(undefined, callback);
}

/**
 * The async context of an attempt or of an incoming request. Pooled connections and timers keep old contexts alive,
 * so a closed scope has no effect and holds no references.
 */
export class Scope {
  isOpen = true;
  /** When the scope's own time runs out, on the runtime's clock. */
  deadline = Infinity;
  private details: ScopeDetails | undefined;

  /** `canExpire` is false if the owner never cancels the scope, so that its calls can use the fast path. */
  constructor(
    public parent: Scope | undefined,
    readonly canExpire = true,
  ) {}

  /** The nearest scope around this one that is still open. */
  get enclosingScope(): Scope | undefined {
    return this.parent?.isOpen ? this.parent : undefined;
  }

  get nearestDeadline(): number {
    return Math.min(this.deadline, this.enclosingScope?.nearestDeadline ?? Infinity);
  }

  /** The nearest deadline that aborts the work of this scope. */
  get abortDeadline(): number {
    return Math.min(this.deadline, this.enclosingScope?.abortDeadline ?? Infinity);
  }

  /** Whether this attempt, or one around it, has done something that may have been applied. */
  get hasEffects(): boolean {
    return this.observedEffects?.evidence !== undefined || (this.enclosingScope?.hasEffects ?? false);
  }

  get cancellation(): Cancellation | undefined {
    return this.details?.cancellation;
  }

  /** The error of the latest failed attempt of any call inside the scope. */
  get lastFailure(): unknown {
    return this.details?.lastFailure;
  }

  /** The latest call of this scope that threw because it could make no more attempts. */
  get exhaustedCall(): GiveUpInfo | undefined {
    return this.details?.lastExhausted?.info;
  }

  get observedEffects(): EffectLog | undefined {
    return this.details?.effects;
  }

  /** The concurrency permit that the scope's attempt holds. */
  get permit(): object | undefined {
    return this.details?.permit;
  }

  set permit(permit: object) {
    this.getDetails().permit = permit;
  }

  /** Whether a call inside the scope has read a stream or an iterator that it was given, and then failed. */
  get hasConsumedInput(): boolean {
    return this.details?.hasConsumedInput ?? false;
  }

  run<T>(callback: () => T): T {
    return this.invoke(callback, undefined, undefined, undefined, undefined);
  }

  /** Calls `callback` in this scope. `storage.run` would cost three times as much, since it copies the frame twice. */
  invoke<T, A, B, C, D>(callback: (a: A, b: B, c: C, d: D) => T, a: A, b: B, c: C, d: D): T {
    return captureContext().runInAsyncScope(enterAndCall<T, A, B, C, D>, this, callback, a, b, c, d);
  }

  /** Ends the delays and queues of the scope's calls, forbids new attempts, and aborts the idempotent ones that run. */
  cancel(reason: unknown, allowsFirstAttempts = false): void {
    if (!this.isOpen || this.cancellation?.allowsFirstAttempts === false) return;
    const details = this.getDetails();
    const cancellation = (details.cancellation = { reason, allowsFirstAttempts });
    for (const member of [...(details.members ?? [])]) member.handleScopeCancellation(cancellation);
  }

  /** The owner has ended. Calls that are still open continue by themselves. */
  close(): void {
    this.isOpen = false;
    this.parent = this.details = undefined;
  }

  addMember(member: ScopeMember): void {
    if (this.isOpen && this.canExpire) (this.getDetails().members ??= new Set()).add(member);
  }

  removeMember(member: ScopeMember): void {
    this.details?.members?.delete(member);
  }

  getEffectLog(): EffectLog {
    return this.getDetails().effects;
  }

  recordConsumedInput(): void {
    this.getDetails().hasConsumedInput = true;
  }

  recordFailure(error: unknown): void {
    if (!this.isOpen) return;
    this.getDetails().lastFailure = error;
    this.parent?.recordFailure(error);
  }

  recordExhaustedCall(error: unknown, info: GiveUpInfo): void {
    if (!this.isOpen) return;
    const details = this.getDetails();
    details.lastExhausted = { error, info };
    if (isObject(error)) (details.exhaustedByError ??= new WeakMap()).set(error, info);
  }

  /** Returns the call of this scope that could make no more attempts after `error` or one of its causes. */
  findExhaustedCall(error: unknown): GiveUpInfo | undefined {
    const { lastExhausted, exhaustedByError } = this.details ?? {};
    if (!lastExhausted) return undefined;
    if (Object.is(lastExhausted.error, error)) return lastExhausted.info;
    return getErrorChain(error)
      .map((cause) => exhaustedByError?.get(cause as object))
      .find(Boolean);
  }

  private getDetails(): ScopeDetails {
    // A closed scope must not start to hold references again.
    return this.isOpen ? (this.details ??= new ScopeDetails()) : new ScopeDetails();
  }
}

function enterAndCall<T, A, B, C, D>(this: Scope, callback: (a: A, b: B, c: C, d: D) => T, a: A, b: B, c: C, d: D): T {
  storage.enterWith(this);
  return callback(a, b, c, d);
}
