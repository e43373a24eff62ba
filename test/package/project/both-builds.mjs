// Mixes the ESM and the CommonJS build in one application, as happens when a dependency uses the other format.
import 'reflect-metadata';
import console from 'node:console';
import { createRequire } from 'node:module';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import * as esm from 'nestjs-safe-retry';

// Required by path, because the `module-sync` condition would resolve the package name to the ESM build.
const cjs = createRequire(import.meta.url)('./node_modules/nestjs-safe-retry/dist/cjs/index.js');
const rejectWithError = () => Promise.reject(new Error('boom'));

async function runMixedApplication(first, second) {
  class Policy extends second.RetryPolicy {
    constructor() {
      super({ maxAttempts: 5 });
    }
  }
  class Service {}
  for (const [method, policy] of Object.entries({ byName: 'mail', byClass: Policy })) {
    const descriptor = { value: async () => rejectWithError() };
    second.Retryable(policy)(Service.prototype, method, descriptor);
    Object.defineProperty(Service.prototype, method, descriptor);
  }
  class AppModule {}
  const root = first.RetryModule.forRoot({ defaults: { initialDelay: 0 }, policies: { mail: { maxAttempts: 3 } } });
  Injectable()(Service);
  Injectable()(Policy);
  Module({ imports: [root], providers: [Service, Policy] })(AppModule);

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  const service = app.get(Service);
  const getAttemptCount = (call) => call.catch((error) => first.getGiveUpInfo(error)?.attempts ?? error.message);
  let nested = 0;
  const outcome = {
    byName: await getAttemptCount(service.byName()),
    byClass: await getAttemptCount(service.byClass()),
    outer: await getAttemptCount(new first.RetryPolicy().execute(() => (nested++, service.byName()))),
    nested,
  };
  await app.close();
  return outcome;
}

const twoBuilds = esm.RetryPolicy !== cjs.RetryPolicy;
console.log(
  JSON.stringify({ twoBuilds, outcomes: [await runMixedApplication(esm, cjs), await runMixedApplication(cjs, esm)] }),
);
