import { getGlobalState } from '../../util/global-state.js';
import type { ApplicationState } from '../application-state.js';

/** The applications that import `RetryModule` and have not finished closing. Weak, because tests often close none. */
const registry = getGlobalState('operator-applications', () => ({ references: [] as WeakRef<ApplicationState>[] }));
const startedApplications = getGlobalState('started-applications', () => new WeakSet<ApplicationState>());

export function removeOperatorApplication(application: ApplicationState): void {
  registry.references = registry.references.filter((reference) => (reference.deref() ?? application) !== application);
}

export function addOperatorApplication(application: ApplicationState): void {
  removeOperatorApplication(application);
  registry.references.push(new WeakRef(application));
}

/**
 * Nest does not report that a provider or a hook has failed. So an earlier application that has not started by now counts
 * as abandoned, until it does start.
 */
export function markOperatorApplicationStarted(application: ApplicationState): void {
  startedApplications.add(application);
  const ownIndex = registry.references.findIndex((reference) => reference.deref() === application);
  registry.references = registry.references.filter(
    (reference, index) => index > ownIndex || startedApplications.has(reference.deref()!),
  );
  if (ownIndex < 0) addOperatorApplication(application);
}

/** Returns the application that an operator belongs to if it is given a name or inline options. */
export function findOperatorApplication(): ApplicationState | 'none' | 'several' {
  const { references } = registry;
  if (references.length <= 1) return references[0]?.deref() ?? 'none';
  const applications = references.flatMap((reference) => reference.deref() ?? []);
  return applications.length > 1 ? 'several' : (applications[0] ?? 'none');
}
