import { randomUUID } from 'node:crypto';
import { Inject, Injectable } from '@nestjs/common';
import {
  type DirectiveEntry,
  type DirectiveRegistry,
  equalsIgnoreCase,
} from '../core/directives/directive-registry.js';
import { type ParsedDirective, type Directive, parseDirective } from '../core/directives/directive.js';
import { ApplicationState } from './application-state.js';
import { RetryLifecycle } from './retry-lifecycle.js';

/** An active directive. Durations are milliseconds. */
export interface ActiveDirective extends ParsedDirective {
  readonly id: string;
  /** Milliseconds until it expires. */
  readonly expiresIn: number;
}

function toActiveDirective(registry: DirectiveRegistry, entry: DirectiveEntry): ActiveDirective {
  return { ...structuredClone(entry.directive), id: entry.id, expiresIn: Math.ceil(registry.getRemainingTtl(entry)) };
}

/** Temporarily restricts the calls and retries of this application. */
@Injectable()
export class RetryControl {
  /** @internal */
  constructor(
    @Inject(ApplicationState) private readonly application: ApplicationState,
    @Inject(RetryLifecycle) private readonly lifecycle: RetryLifecycle,
  ) {}

  /** Takes effect at once, also on calls that are waiting and jobs that are scheduled. */
  apply(directive: Directive): ActiveDirective {
    const { runtime } = this.application;
    const parsed = parseDirective(directive);
    const entry = runtime.directives.setDirective(randomUUID(), parsed);
    const unknownNames = this.findUnknownNames(parsed).join(', ');
    const warning = unknownNames && { problem: `this application has no ${unknownNames}` };
    runtime.emit({ type: 'directive', action: 'applied', source: 'local', policy: parsed.policy, ...warning });
    return toActiveDirective(runtime.directives, entry);
  }

  list(): ActiveDirective[] {
    const { directives } = this.application.runtime;
    return directives.getAll().map((entry) => toActiveDirective(directives, entry));
  }

  /** Removes a directive before it expires. Returns false if no active directive has this `id`. */
  lift(id: string): boolean {
    const { runtime } = this.application;
    const entry = runtime.directives.get(id);
    if (!entry) return false;
    runtime.directives.remove(id);
    runtime.emit({ type: 'directive', action: 'lifted', source: 'local', policy: entry.directive.policy });
    return true;
  }

  /** These are probably misspelt, but are accepted: a lazy module, or another application on the same Redis, may have them. */
  private findUnknownNames({ policy, periods = {} }: ParsedDirective): string[] {
    const findMissing = (kind: string, names: string[], known: string[]): string[] =>
      names.filter((input) => !known.some((name) => equalsIgnoreCase(input, name))).map((input) => `${kind} ${input}`);
    const getPolicyNames = (): string[] => this.application.getStats().map((stats) => stats.policy);
    return [
      ...(policy ? findMissing('policy', [policy], getPolicyNames()) : []),
      ...findMissing('job', Object.keys(periods), [...this.lifecycle.jobs.keys()]),
    ];
  }
}
