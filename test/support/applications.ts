import { afterEach } from '@jest/globals';
import { Test } from '@nestjs/testing';

const openApplications: any[] = [];

afterEach(async () => {
  // close() rejects with the startup error if the module failed to start.
  await Promise.allSettled(openApplications.splice(0).map((app) => app.close()));
});

/** Returns a compiled, uninitialized testing module, which is closed after the test. */
export async function compileModule(metadata, customise = (builder) => builder) {
  const app = await customise(Test.createTestingModule(metadata)).compile();
  openApplications.push(app);
  app.useLogger(false);
  return app;
}

export async function startApplication(metadata, customise?) {
  return (await compileModule(metadata, customise)).init();
}
