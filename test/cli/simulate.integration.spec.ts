import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, it, jest } from '@jest/globals';
import { runCli } from '../../lib/cli/run.js';
import { scorePolicy, simulate } from '../../lib/testing/index.js';
import { runCommand, expectUsageError, createFile, tempDirectory, runJsonCommand } from './run-command.js';

const SMALL_FLEET_FLAGS = '--clients 2 --calls-per-second 20 --fault-duration 3s';

afterEach(() => {
  jest.restoreAllMocks();
});

it('prints the result of simulate() for the same scenario, policy and seed', async () => {
  const expected = await simulate({
    scenario: { name: 'blip', clients: 2, callsPerSecond: 20, faultDuration: '3s' },
    policy: { maxAttempts: 2, initialDelay: 100 },
    seed: 7,
  });
  const file = createFile('{ "maxAttempts": 2 }');
  expect(await runJsonCommand(`simulate Blip ${SMALL_FLEET_FLAGS} --seed 7 --initial-delay 100`, file)).toEqual(
    expected,
  );
  expect(
    await runJsonCommand(`simulate --scenario=blip ${SMALL_FLEET_FLAGS} --seed=7 --initialDelay=100 --file`, file),
  ).toEqual(expected);
});

it.each([
  ['batch --calls 5 --failures 2', { name: 'batch', calls: 5, failures: 2 }],
  ['batch --calls 5 --latency 50 --latency-spread 1', { name: 'batch', calls: 5, latency: 50, latencySpread: 1 }],
  [
    `overload ${SMALL_FLEET_FLAGS} --utilisation 0.5`,
    { name: 'overload', clients: 2, callsPerSecond: 20, faultDuration: '3s', utilisation: 0.5 },
  ],
] as const)('forwards the parameters of %s', async (line, scenario) => {
  expect(await runJsonCommand(`simulate ${line}`)).toEqual(await simulate({ scenario }));
});

it('scores the given policy on generated scenarios, and names the worst', async () => {
  const line = 'simulate generated --family Batch-Repeat --count 2 --seed 5 --max-attempts 1';
  const score = await scorePolicy({ family: 'batch-repeat', count: 2, seed: 5, policy: { maxAttempts: 1 } });
  expect(await runJsonCommand(line)).toEqual(score);
  const { stdout } = await runCommand(line);
  expect(stdout).toContain('Mean regret 20.00 on 2 generated scenarios');
  expect(stdout).toMatch(
    /batch-repeat, seed 5: regret 20\.0, because success is 100\.0 points lower\n +a batch of \d+ calls/,
  );
});

it('simulates an outage by default', async () => {
  const { stdout } = await runCommand(`simulate ${SMALL_FLEET_FLAGS}`);
  expect(stdout).toMatch(/^outage: 20 calls\/s from 2 clients/);
  expect(stdout).toMatch(/│ no retry +│ +\d+\.\d% │ +1\.00x │/);
});

it.each([
  ['outage', SMALL_FLEET_FLAGS, 2],
  ['blip', SMALL_FLEET_FLAGS, 2],
  ['overload', SMALL_FLEET_FLAGS, 2],
  ['busy-blip', SMALL_FLEET_FLAGS, 2],
  ['flaky', SMALL_FLEET_FLAGS, 2],
  ['batch', '--calls 20', 2],
  ['batch', '--calls 1 --max-attempts 1', 2],
  ['polling', '--clients 30', 1],
])('draws every run of %s %s, in the terminal and as SVG', async (scenario, flags, panels) => {
  const file = join(tempDirectory, 'chart.svg');
  const { runs } = await runJsonCommand(`simulate ${scenario} ${flags}`);
  const { code, stdout } = await runCommand(`simulate ${scenario} ${flags} --svg`, file);
  const svg = readFileSync(file, 'utf8');
  expect(code).toBe(0);
  for (const { name } of runs) {
    expect(stdout).toMatch(new RegExp(`^${name}\\n +▲`, 'm'));
    expect(svg).toContain(`>${name}</text>`);
  }
  expect(svg.match(/<path d="M[^"]+" fill="none"/g)).toHaveLength(runs.length * panels);
  expect(stdout + svg).not.toMatch(/NaN|undefined|Infinity/);
});

it.each([
  [true, /Simulating: \d+%\r\S\[K$/],
  [false, /^(Simulating: \d+%\n)+$/],
])('shows the progress of a long run on stderr (terminal: %s)', async (isTTY, pattern) => {
  let now = 0;
  jest.spyOn(performance, 'now').mockImplementation(() => (now += 6000));
  let [stdout, stderr] = ['', ''];
  await runCli(['simulate', '--json', ...SMALL_FLEET_FLAGS.split(' ')], {
    stdout: { write: (text) => (stdout += text) },
    stderr: { isTTY, write: (text) => (stderr += text) },
  });
  expect(stderr).toMatch(pattern);
  expect(JSON.parse(stdout).runs).toHaveLength(3);
});

it('rejects a policy for polling before it shows any progress', async () => {
  let now = 0;
  jest.spyOn(performance, 'now').mockImplementation(() => (now += 6000));
  await expectUsageError(runCommand('simulate Polling --clients 5 --max-attempts 2'), 'takes no policy');
});

it.each([
  ['simulate storm', "Use one of 'outage'"],
  ['simulate blip --scenario batch', 'Give one scenario'],
  ['simulate batch --period 5m', 'has no period'],
  ['simulate --clients 0', 'a whole number from 1'],
  ['simulate --calls-per-second 50000', 'the limit is'],
  ['explain --failures 2', '--failures is a flag of simulate'],
  ['simulate generated --clients 5', '--clients does not apply to the scenario generated'],
  ['simulate blip --count 5', '--count does not apply to the scenario blip'],
  ['simulate generated --count 0', 'a whole number from 1 to 1000'],
  ['simulate generated --family storm', "Use one of 'flaky'"],
  ['simulate --seed x', 'seed is'],
  ['simulate --svg', '--svg is true'],
  ['simulate batch --calls 1 --svg no/such/directory.svg', 'Cannot write no/such/directory.svg'],
])('rejects %s in one line', (line, message) => expectUsageError(runCommand(line), message));
