import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from '@jest/globals';
import { runCli } from '../../lib/cli/run.js';

export const tempDirectory = mkdtempSync(join(tmpdir(), 'retry-cli-'));
afterAll(() => rmSync(tempDirectory, { recursive: true }));

let fileCount = 0;

export function createFile(content) {
  const file = join(tempDirectory, `policy ${fileCount++}.json`);
  writeFileSync(file, content);
  return file;
}

/** `line` is split at spaces, and `more` is passed as it is. */
export async function runCommand(line, ...extraArguments) {
  const output = { stdout: '', stderr: '' };
  const code = await runCli([...line.split(' ').filter(Boolean), ...extraArguments], {
    stdout: { write: (text) => (output.stdout += text) },
    stderr: { write: (text) => (output.stderr += text) },
  });
  return { code, ...output };
}

export async function runJsonCommand(line, ...extraArguments) {
  return JSON.parse((await runCommand(line, ...extraArguments, '--json')).stdout);
}

export async function expectUsageError(pendingResult, message) {
  const { code, stdout, stderr } = await pendingResult;
  expect({ code, stdout, lines: stderr.trimEnd().split('\n').length }).toEqual({ code: 2, stdout: '', lines: 1 });
  expect(stderr).toContain(message);
}
