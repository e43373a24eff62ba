import type { FailureKind } from '../../classification/failure.js';
import { getGlobalState } from '../../util/global-state.js';
import { isObject } from '../../util/properties.js';
import type { GiveUpReason } from '../reasons.js';

export interface GiveUpInfo {
  readonly policy: string;
  readonly kind: FailureKind;
  readonly reason: GiveUpReason;
  /** Attempts that really ran. */
  readonly attempts: number;
  /** The delay that the server asked for, in milliseconds. */
  readonly retryAfter?: number;
}

/** For the caller's information only. No retry decision reads it, so a shared error carries no state between calls. */
const infoByError = getGlobalState('give-ups', () => new WeakMap<object, GiveUpInfo>());

/** Returns why a policy gave up on `error`. If several did, it describes the last, which is the outermost. */
export function getGiveUpInfo(error: unknown): GiveUpInfo | undefined {
  return infoByError.get(error as object);
}

export function recordGiveUp(error: unknown, info: GiveUpInfo): void {
  if (isObject(error)) infoByError.set(error, info);
}
