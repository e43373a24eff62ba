import { Logger } from '@nestjs/common';
import type { RetryEvent } from '../../core/events.js';
import { collaborators } from '../collaborators.js';
import { isPolling, getLogLevel, formatEvent } from './format-event.js';

const WINDOW_MS = 10_000;
const MAX_LINES_PER_GROUP = 5;
/** Above this number of groups in a window, all further events of a type share one group. */
const MAX_GROUPS = 20;

/** Events with similar log lines. The fields are compared separately, because building a key string is much slower. */
interface LogGroup {
  readonly type: string;
  readonly policy: string | undefined;
  readonly kind: string | undefined;
  readonly detail: string | undefined;
  remainingLineCount: number;
  suppressedCount: number;
  lastSuppressedEvent: RetryEvent | undefined;
  lastEventTime: number;
}

function getDetail(event: RetryEvent): string | undefined {
  if (event.type === 'retry') return isPolling(event) ? 'polling' : undefined;
  const fields = event as Partial<Record<'reason' | 'state' | 'action' | 'source' | 'priority', string>>;
  return fields.reason ?? fields.state ?? fields.action ?? fields.source ?? fields.priority;
}

/**
 * Writes the first few events of each group, and then one summary every ten seconds for as long as they keep coming.
 * It keeps no timer, so a summary waits for the next event or for shutdown.
 */
export class EventLogger {
  private readonly logger = new Logger('Retry');
  private groups: LogGroup[] = [];
  private windowStart = -Infinity;

  readonly log = (event: RetryEvent): void => {
    if (!collaborators.logFilter(event)) return;
    const now = performance.now();
    // Fake timers can move the clock back.
    const age = Math.abs(now - this.windowStart);
    if (age >= WINDOW_MS) {
      this.flush(age < 2 * WINDOW_MS);
      this.windowStart = now;
    }
    const group = this.getGroup(event);
    if (group.remainingLineCount-- > 0) return this.logger[getLogLevel(event)](formatEvent(event));
    group.suppressedCount++;
    group.lastSuppressedEvent = event;
    group.lastEventTime = now;
  };

  /** Writes the summaries. With `isOngoing`, a group that overflowed gets nothing but a summary in the next window too. */
  flush(isOngoing = false): void {
    const endedGroups = this.groups;
    this.groups = [];
    for (const group of endedGroups) {
      const { suppressedCount, lastSuppressedEvent, lastEventTime } = group;
      if (!lastSuppressedEvent) continue;
      // Without its age, a late summary would look like a current failure.
      const seconds = Math.floor((performance.now() - lastEventTime) / 1000);
      const ageText = seconds > 0 ? `, until ${seconds} s ago` : '';
      this.logger[getLogLevel(lastSuppressedEvent)](
        `${suppressedCount} more like this${ageText}: ${formatEvent(lastSuppressedEvent)}`,
      );
      if (isOngoing)
        this.groups.push({ ...group, remainingLineCount: 0, suppressedCount: 0, lastSuppressedEvent: undefined });
    }
  }

  private getGroup(event: RetryEvent): LogGroup {
    const { type, policy, kind } = event as { type: string; policy?: string; kind?: string };
    const detail = getDetail(event);
    return (
      this.findGroup(type, policy, kind, detail) ??
      (this.groups.length < MAX_GROUPS
        ? this.addGroup(type, policy, kind, detail)
        : (this.findGroup(type, undefined, undefined, 'others') ?? this.addGroup(type, undefined, undefined, 'others')))
    );
  }

  private findGroup(type: string, policy?: string, kind?: string, detail?: string): LogGroup | undefined {
    return this.groups.find(
      (group) => group.type === type && group.policy === policy && group.kind === kind && group.detail === detail,
    );
  }

  private addGroup(type: string, policy?: string, kind?: string, detail?: string): LogGroup {
    const group = {
      type,
      policy,
      kind,
      detail,
      remainingLineCount: MAX_LINES_PER_GROUP,
      suppressedCount: 0,
      lastSuppressedEvent: undefined,
      lastEventTime: 0,
    };
    this.groups.push(group);
    return group;
  }
}
