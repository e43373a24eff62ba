import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';
import { compileFixture } from '../support/compile-fixture.js';

it('keeps a script alive while its only work is a retry, and then lets it end', async () => {
  const script = await compileFixture('test/process/keep-alive.fixture.ts');
  const { stdout } = await promisify(execFile)(process.execPath, [script.path], { timeout: 60_000 }).finally(
    script.remove,
  );
  expect(stdout.trimEnd().split('\n')).toEqual([
    'execute ok',
    'operator ok',
    'limited ok',
    'then circuit-open',
    'decorator ok',
  ]);
}, 130_000);
