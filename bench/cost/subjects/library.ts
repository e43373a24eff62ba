import type { Provider } from '@nestjs/common';
import {
  backoffRetry,
  type CallOptions,
  Retryable,
  RetryModule,
  type RetryOptions,
  RetryPolicy,
  RetryService,
  RetrySignal,
} from 'nestjs-safe-retry';
import type { Call, Client, Job, PromiseSubject, Setup, StreamSubject, Subject } from '../work.js';
import { startApplication } from './application.js';
import { createCaller, createService, decorate, type Decorator } from './services.js';
import { startTelemetry } from './telemetry.js';

function getOptions({ delay, options }: Setup): RetryOptions {
  return { initialDelay: delay, ...options };
}

function getCallOptions({ callerSignal: signal, isPartitioned }: Setup): ((job: Job) => CallOptions) | undefined {
  if (isPartitioned) return (job) => ({ signal, partition: job.key });
  return signal && (() => ({ signal }));
}

async function createApplicationClient<T>(
  setup: Setup,
  providers: Provider[],
  policies: Record<string, RetryOptions>,
  connect: (get: (token: never) => object) => Call<T>[],
): Promise<Client<T>> {
  const { imports = [], getObservedRetryCount, close } = await startTelemetry(setup);
  const app = await startApplication({ imports: [RetryModule.forRoot({ policies }), ...imports], providers });
  return {
    calls: connect((token) => app.get(token)),
    getObservedRetryCount,
    shutdown: () => app.get(RetryService).shutdown(),
    close: () => app.close().then(close),
  };
}

function withPolicy<T>(setup: Setup, connect: (policy: RetryPolicy) => Call<T>[]): Client<T> | Promise<Client<T>> {
  const policy = new RetryPolicy(getOptions(setup));
  if (!setup.needsApplication && !setup.telemetry) return { calls: connect(policy) };
  return createApplicationClient(setup, [{ provide: RetryPolicy, useValue: policy }], {}, () => connect(policy));
}

export const execute: PromiseSubject = (operations, setup) => {
  const options = getCallOptions(setup);
  return withPolicy(setup, (policy) =>
    operations.map((operation) => {
      if (setup.readsSignal) return (job) => policy.execute(({ signal }) => operation(job, signal), options?.(job));
      if (options) return (job) => policy.execute(() => operation(job), options(job));
      return (job) => policy.execute(() => operation(job));
    }),
  );
};

export const operator: StreamSubject = (operations, setup) => {
  const options = getCallOptions(setup);
  return withPolicy(setup, (policy) =>
    operations.map((operation) => (job) => operation(job).pipe(backoffRetry(policy, options?.(job)))),
  );
};

export const inlineOperator: StreamSubject = (operations, setup) => {
  // The inline operator has no budget, and rejects that option.
  const options = { maxAttempts: 4, ...getOptions(setup), budget: undefined };
  const callOptions = getCallOptions(setup);
  return {
    calls: operations.map((operation) => (job) => operation(job).pipe(backoffRetry(options, callOptions?.(job)))),
  };
};

export function createDecoratedSubject<T>(choice: 'inline' | 'named' | 'class', returnType: unknown): Subject<T> {
  return (operations, setup) => {
    const options = { ...getOptions(setup), partitionBy: setup.isPartitioned ? (job: Job) => job.key : undefined };
    class BenchPolicy extends RetryPolicy {
      constructor() {
        super(options);
      }
    }
    const policy = { inline: options, named: 'bench', class: BenchPolicy }[choice];
    const services = operations.map((operation) => {
      const service = createService(operation);
      Reflect.defineMetadata('design:returntype', returnType, service.prototype, 'call0');
      if (setup.readsSignal || setup.callerSignal) RetrySignal()(service.prototype, 'call0', 1);
      return decorate(service, Retryable(policy) as Decorator);
    });
    return createApplicationClient(setup, [BenchPolicy, ...services], { bench: options }, (get) =>
      services.map((service) => createCaller<T>(get(service as never), setup.callerSignal)),
    );
  };
}
