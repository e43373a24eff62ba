import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { RetryPolicy } from '../../lib/index.js';
import { configureRetryForTests } from '../../lib/testing/index.js';
import { runCommand, expectUsageError, createFile, tempDirectory, runJsonCommand } from './run-command.js';

const getDelayRanges = ({ attempts }) => attempts.slice(1).map(({ wait }) => [wait.min, wait.max]);

describe('the schedule', () => {
  it('is the default policy without flags', async () => {
    const { code, stdout } = await runCommand('explain');
    expect(code).toBe(0);
    expect(stdout).toMatch(/│ 3 +│ +500 ms to 1\.5 s │ +750 ms to 2\.25 s │/);
    expect(stdout).toContain('Worst case: 5.25 s of waiting, plus the attempts themselves');
  });

  it.each(['proportional', 'full', 'equal', 'decorrelated', 'none', { add: '2s' }])(
    'bounds the actual delays tightly with jitter %j',
    async (jitter: any) => {
      const options = { jitter, maxAttempts: 5, maxDelay: 3000 };
      const ranges = getDelayRanges(await runJsonCommand('explain', createFile(JSON.stringify(options))));
      const kit = configureRetryForTests();
      const policy = new RetryPolicy(options);
      await Promise.allSettled(Array.from({ length: 1000 }, () => policy.execute(() => Promise.reject('down'))));
      kit.restore();
      expect(ranges).toHaveLength(4);
      ranges.forEach(([min, max], index) => {
        const delays = kit.retries().flatMap(({ attempt, delay }) => (attempt === index + 1 ? [delay] : []));
        for (const margin of [Math.min(...delays) - min, max - Math.max(...delays)]) {
          expect(margin).toBeGreaterThanOrEqual(0);
          expect(margin).toBeLessThanOrEqual((max - min) / 10);
        }
      });
    },
  );

  it.each([
    ['--attempt-timeout 2s', { mostAttempts: 4, worstWait: 5250, worstTotal: 13_250 }],
    ['--attempt-timeout 2s --total-timeout 10s', { mostAttempts: 4, worstWait: 5250, worstTotal: 10_000 }],
    ['--jitter none --total-timeout 1500', { mostAttempts: 2, worstWait: 500, worstTotal: 1500 }],
    ['--max-attempts 1', { mostAttempts: 1, worstWait: 0, worstTotal: null }],
    ['--max-attempts 1000 --multiplier 1 --jitter none', { mostAttempts: 1000, worstWait: 499_500 }],
    ['--max-attempts Infinity', { mostAttempts: null, worstWait: null, worstTotal: null }],
    ['--max-attempts Infinity --jitter full --total-timeout 1m', { mostAttempts: null, worstWait: 60_000 }],
    ['--preset startup', { mostAttempts: 40, worstWait: 90_000, worstTotal: 90_000 }],
  ])('has the worst case of %s', async (flags, expected) => {
    expect(await runJsonCommand(`explain ${flags}`)).toMatchObject(expected);
  });

  it('marks the attempts that may not fit', async () => {
    const { attempts } = await runJsonCommand('explain --total-timeout 2s');
    expect(attempts.map(({ isCertain }) => isCertain)).toEqual([true, true, false, false]);
  });

  it('shows a rate limit and its maxWait', async () => {
    const { stdout } = await runCommand('explain --rate-limit.limit 5000 --rate-limit.max-wait 5s --rate-limit.shared');
    expect(stdout).toContain('an attempt can wait 5 s for the rate limit of 5,000 per 1 s (shared)');
  });

  it('caps each additional delay at totalTimeout', async () => {
    const { stdout } = await runCommand('explain --total-timeout 2s --concurrency 1 --budget.max-wait 1s');
    expect(stdout).toMatch(/stretch a wait to 2 s\n.*hold a call for 1 s in all\n.*queue 2 s for a permit/);
  });

  it.each([
    ['--hedging', 'is slower than most recent ones gets up to 1 more in parallel'],
    ['--hedging.delay 50ms --hedging.max-hedges 9', 'takes over 50 ms gets up to 3 more in parallel'],
    ['--idle-timeout 5s', 'A stream times out after 5 s without a value.'],
  ])('describes %s', async (flags, expected) => {
    expect((await runCommand(`explain ${flags}`)).stdout).toContain(expected);
    expect((await runCommand('explain')).stdout).not.toContain(expected);
  });

  it.each(['', '--initial-delay 0'])('says that a call without limits never ends: %s', async (flags) => {
    expect((await runCommand(`explain --max-attempts infinity ${flags}`)).stdout).toContain('may never end');
  });
});

describe('input variants', () => {
  const expected = [
    [1000, 1000],
    [2000, 2000],
  ];
  const text = '{ "maxAttempts": 3, "initialDelay": "1s", "jitter": "none" }';

  it.each([
    'explain --max-attempts 3 --initial-delay 1s --jitter none',
    'explain --maxAttempts=3 --initialDelay=1000 --jitter=none',
    'EXPLAIN --MaxAttempts 3 --initial_delay 1S --JITTER None',
    '--max-attempts 9 explain --max-attempts 3 --preset Background --jitter none',
    'explain --json=false --max-attempts 3 --initial-delay 1s --jitter none --budget false --circuit-breaker',
    'explain --max-attempts 3 --initial-delay 1s --jitter.add 0 --no-budget --circuit-breaker.min-calls 5',
  ])('%s', async (line) => {
    expect(getDelayRanges(await runJsonCommand(line))).toEqual(expected);
  });

  it.each([
    ['plain', text],
    ['a BOM and CRLF', `\uFEFF${text.replaceAll(', ', ',\r\n')}\r\n`],
    ['pasted from TypeScript', "{ maxAttempts: 3, // calls\n initialDelay: '1s', jitter: 'none', }"],
  ])('a file: %s', async (_, content) => {
    expect(getDelayRanges(await runJsonCommand('explain', createFile(content)))).toEqual(expected);
    expect(getDelayRanges(await runJsonCommand('explain --file', createFile(content)))).toEqual(expected);
  });

  it('prefers flags to the file, and the file to the preset', async () => {
    const file = createFile('{ "maxAttempts": 2, "multiplier": 9, "budget": { "maxWait": "3s" } }');
    const { stdout } = await runCommand('explain --multiplier 3 --budget.ratio 0.2 --preset background', file);
    expect(stdout).toContain('maxAttempts 2, initialDelay 1 s, multiplier 3');
    expect(stdout).toContain('the budget can hold a call for 3 s');
  });

  it.each(['--budget --budget.max-wait 3s --budget.ratio 1', '--budget.max-wait 3s --budget --budget.ratio 1'])(
    'accepts a flag beside its own options: %s',
    async (flags) => {
      expect((await runCommand(`explain ${flags}`)).stdout).toContain('the budget can hold a call for 3 s');
    },
  );

  it.each(['--version', '-v'])('prints the version for %s', async (line) => {
    const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
    expect(await runCommand(line)).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' });
  });

  it.each(['', '-h', 'explain --help'])('prints help for "%s"', async (line) => {
    expect(await runCommand(line)).toMatchObject({ code: 0, stdout: expect.stringContaining('Usage:') });
  });
});

describe('invalid input prints one line', () => {
  it.each([
    ['explian', "Use one of 'explain', 'simulate'"],
    ['explain --max-retries 3', 'There is no flag --max-retries'],
    ['explain --max-atempts 3', 'There is no flag --max-atempts. Did you mean --max-attempts?'],
    ['explain --min-delay 3', 'There is no flag --min-delay. See'],
    ['explain background', 'Use --preset background'],
    ['simulate blip Interactive', 'Use --preset Interactive'],
    ['explain --max-attempts', 'maxAttempts is true'],
    ['explain --max-attempts 0', 'a whole number from 1'],
    ['explain --max-attempts 2000000', 'up to 1,000,000'],
    ['explain --initial-delay -5', 'initialDelay is'],
    ['explain --multiplier 1,5', "multiplier is '1,5'"],
    ['explain --initial-delay 1m', 'is above maxDelay'],
    ['explain --preset fast', "'interactive'"],
    ['explain --svg chart.svg', '--svg is a flag of simulate'],
    ['explain --file', 'the name of a file'],
    ['explain a.json b.json', 'Give one policy file'],
    ['explain missing.json', 'Cannot read missing.json'],
  ])('%s', (line, message) => expectUsageError(runCommand(line), message));

  it.each([
    ['truncated', '{ "maxAttempts": ', 'is not JSON'],
    ['empty', '', 'is not JSON'],
    ['a list', '[1]', 'expected an object'],
    ['an unknown option', '{ "retries": 3 }', "unknown option 'retries'"],
    ['misspelt', '{ maxAtempts: 3 }', "unknown option 'maxAtempts'. Did you mean maxAttempts?"],
    ['missing a plural', '{ maxAttempt: 3 }', 'Did you mean maxAttempts?'],
    ['in snake case', '{ intial_delay: 3 }', 'Did you mean initialDelay?'],
    ['UTF-16', Buffer.from('\uFEFF{}', 'utf16le'), 'as UTF-8'],
    ['huge', ' '.repeat(1_000_001), 'larger than 1 MB'],
  ])('a file that is %s', (_, content, message) =>
    expectUsageError(runCommand('explain', createFile(content)), message),
  );

  it('a directory', () => expectUsageError(runCommand('explain', tempDirectory), 'Cannot read'));
});
