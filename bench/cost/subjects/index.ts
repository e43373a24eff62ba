import type { Observable } from 'rxjs';
import { BARE } from '../table.js';
import {
  type Client,
  createPromiseOperation,
  type PromiseSubject,
  type Setup,
  createStreamOperation,
  type StreamSubject,
} from '../work.js';
import { promisePeers, streamPeers } from './peers.js';

// Subjects are imported on demand, so that each process loads only one library.
const importLibrary = () => import('./library.js');

const promiseSubjects: Record<string, () => Promise<PromiseSubject>> = {
  [BARE]: async () => (operations) => ({ calls: operations }),
  execute: async () => (await importLibrary()).execute,
  '@Retryable, inline': async () => (await importLibrary()).createDecoratedSubject('inline', Promise),
  '@Retryable, named': async () => (await importLibrary()).createDecoratedSubject('named', Promise),
  '@Retryable, class': async () => (await importLibrary()).createDecoratedSubject('class', Promise),
  ...promisePeers,
};

const loadDecoratedStream = (policy: 'inline' | 'named' | 'class') => async () =>
  (await importLibrary()).createDecoratedSubject<Observable<number>>(policy, (await import('rxjs')).Observable);

const streamSubjects: Record<string, () => Promise<StreamSubject>> = {
  [BARE]: async () => (operations) => ({ calls: operations }),
  backoffRetry: async () => (await importLibrary()).operator,
  'backoffRetry, inline': async () => (await importLibrary()).inlineOperator,
  'Observable method, inline': loadDecoratedStream('inline'),
  'Observable method, named': loadDecoratedStream('named'),
  'Observable method, class': loadDecoratedStream('class'),
  ...streamPeers,
};

function createCallSites<T>({ sites = 1 }: Setup, create: (site: number) => T): T[] {
  return Array.from({ length: sites }, (_, site) => create(site));
}

export async function createStreamClient(name: string, setup: Setup): Promise<Client<Observable<number>>> {
  const { Observable } = await import('rxjs');
  const operations = createCallSites(setup, (site) => createStreamOperation(site, Observable));
  return (await streamSubjects[name]!())(operations, setup);
}

/** An Observable subject is adapted by subscribing to it. */
export async function createPromiseClient(name: string, setup: Setup): Promise<Client<Promise<number>>> {
  const load = promiseSubjects[name];
  if (load) return (await load())(createCallSites(setup, createPromiseOperation), setup);
  const client = await createStreamClient(name, setup);
  return {
    ...client,
    calls: client.calls.map((call) => (job) => new Promise((next, error) => call(job).subscribe({ next, error }))),
  };
}
