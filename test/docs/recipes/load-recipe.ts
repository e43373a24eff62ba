import { setImmediate } from 'node:timers/promises';
import ts from 'typescript';
import { RetryModule } from '../../../lib/index.js';
import { startApplication } from '../../support/applications.js';
import { advanceTime, trackPromise } from '../../support/time.js';
import { compilerOptions } from '../compile.js';
import { entryPoints, readPage } from '../pages.js';

/** Runs the code block under `anchor` in `page` against the library's source, and returns its exports. */
export async function loadRecipe(anchor: string, page = 'docs/recipes.md') {
  const [block, ...others] = readPage(page).blocks.filter((block) => block.anchor === anchor);
  if (!block || others.length > 0) throw new Error(`${page} needs exactly one block under #${anchor}`);
  const { outputText } = ts.transpileModule(block.code, {
    compilerOptions: { ...compilerOptions, module: ts.ModuleKind.CommonJS },
  });
  const modules = {};
  for (const { fileName } of ts.preProcessFile(block.code).importedFiles)
    modules[fileName] = await import(entryPoints[fileName] ?? fileName);
  const exports: any = {};
  // eslint-disable-next-line @typescript-eslint/no-implied-eval -- this test runs the documented code
  new Function('require', 'exports', outputText)((name) => modules[name], exports);
  return exports;
}

/** Advances fake time in 50 ms steps until `isDone` returns true. Real sockets are serviced between the steps. */
export async function advanceUntil(isDone: () => unknown) {
  const deadline = performance.now() + 3_600_000;
  while (!isDone()) {
    if (performance.now() > deadline)
      throw new Error(`advanceUntil timed out after 1 h of fake time on: ${String(isDone)}`);
    for (let iteration = 0; iteration < 5; iteration++) await setImmediate();
    await advanceTime(50);
  }
}

/** Tracks a promise that depends on both real sockets and fake time, until it settles. */
export async function advanceUntilSettled(promise) {
  const tracked = trackPromise(promise);
  await advanceUntil(() => tracked.state !== 'pending');
  return tracked;
}

/** Starts an application with a recipe's `providers`, and `useValue` as their dependency `provide`. */
export const startRecipeApplication = (providers, provide, useValue) =>
  startApplication({ imports: [RetryModule.forRoot()], providers: [...providers, { provide, useValue }] });
