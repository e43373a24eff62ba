import { measureCpuNs } from '../clock.js';
import { createCaller, createService, decorate, type Decorator } from '../subjects/services.js';
import type { Table } from '../table.js';
import { assertCount, createJobs, createPromiseOperation, counters } from '../work.js';

const UNDECORATED = 'no decorators';
const SERVICES = 200;
const METHODS = 10;
const loadNest = () => Promise.all([import('../subjects/application.js'), import('rxjs')]);

async function measureImport(name: string): Promise<number> {
  await loadNest();
  // Or the subject would pay for collecting the garbage of Nest's import.
  gc!();
  return (await measureCpuNs(() => import(name))) / 1e6;
}

async function loadDecorator(subject: string): Promise<{ decorator?: () => Decorator; imports?: never[] }> {
  if (subject === UNDECORATED) return {};
  if (subject === 'nestjs-resilience') {
    const { UseResilience, RetryStrategy, ResilienceModule } = await import('nestjs-resilience');
    const decorator = () => UseResilience(new RetryStrategy({ maxDelay: 1 }));
    return { decorator, imports: [ResilienceModule.forRoot({}) as never] };
  }
  const { Retryable, RetryModule } = await import('nestjs-safe-retry');
  const options = { initialDelay: 1 };
  return {
    decorator: () => Retryable(subject.endsWith('named') ? 'bench' : options) as Decorator,
    imports: [RetryModule.forRoot({ policies: { bench: options } }) as never],
  };
}

async function measureStartup(subject: string): Promise<number> {
  const [{ startApplication }] = await loadNest();
  const { decorator, imports } = await loadDecorator(subject);
  const operation = createPromiseOperation(0);
  const providers = Array.from({ length: SERVICES }, () => createService(operation, METHODS));
  let last!: object;
  const elapsedNs = await measureCpuNs(async () => {
    for (const service of decorator ? providers : []) {
      for (let i = 0; i < METHODS; i++) decorate(service, decorator!(), `call${i}`);
    }
    last = (await startApplication({ imports, providers })).get(providers.at(-1)!);
  });
  const call = createCaller<Promise<number>>(last);
  await call(createJobs(1, decorator ? 1 : 0)[0]!);
  assertCount('attempts', counters.attempts, decorator ? 2 : 1);
  return elapsedNs / 1e6;
}

const importing = 'Import, with Nest and RxJS loaded';
const starting = 'Start-up with 2,000 decorated methods';

export const startup: Table[] = [
  {
    title: importing,
    unit: 'ms',
    rows: [
      {
        name: importing,
        librarySubjects: ['nestjs-safe-retry'],
        peers: ['cockatiel', 'nestjs-resilience'],
        measure: measureImport,
      },
    ],
  },
  {
    title: starting,
    unit: 'ms',
    rows: [
      {
        name: starting,
        librarySubjects: [UNDECORATED, '@Retryable, inline', '@Retryable, named'],
        peers: ['nestjs-resilience'],
        measure: measureStartup,
      },
    ],
  },
];
