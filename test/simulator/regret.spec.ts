import { describe, expect, it } from '@jest/globals';
import { computeScore } from '../../lib/simulator/regret.js';
import { generateScenario, generateScenarios, SCENARIO_FAMILIES } from '../../lib/simulator/scenario-generator.js';

const BASELINE = {
  successPercent: 90,
  p99Seconds: 2,
  faultLoad: 1,
  peakAttemptCount: 100,
  recoverySeconds: 5,
  hasRecovered: true,
};

describe('computeScore', () => {
  const getScore = (family, subject, plainBackoff = {}) =>
    computeScore(generateScenario(family, 1), { ...BASELINE, ...subject }, BASELINE, { ...BASELINE, ...plainBackoff });

  it.each([
    ['flaky', { successPercent: 80 }, 'successLoss'],
    ['flaky', { p99Seconds: 22, successPercent: 85 }, 'addedLatency'],
    ['outage', { faultLoad: 2 }, 'outageLoad'],
    ['blip', { peakAttemptCount: 500 }, 'peakLoad'],
    ['overload-fifo', { recoverySeconds: 25 }, 'addedRecoveryTime'],
  ])('gives %s a regret of 2 for %j', (family, subject, worstCost) => {
    expect(getScore(family, subject)).toMatchObject({ regret: 2, worstCost });
  });

  it('compares success with the better baseline, and latency with the slower one', () => {
    expect(getScore('flaky', {}, { successPercent: 95, p99Seconds: 6 }).costs).toEqual({
      successLoss: 5,
      addedLatency: -4,
    });
  });

  it('does not score load, peak or recovery in a family where they do no harm', () => {
    const subject = { faultLoad: 4, peakAttemptCount: 900, recoverySeconds: 60, hasRecovered: false };
    expect(getScore('batch-lock', subject)).toMatchObject({ regret: 0, hasRecovered: true });
    expect(getScore('busy-blip', subject).hasRecovered).toBe(false);
  });
});

describe('generateScenarios', () => {
  it('is deterministic, and differs between seeds', () => {
    expect(generateScenarios(SCENARIO_FAMILIES, 7, 1)).toEqual(generateScenarios(SCENARIO_FAMILIES, 7, 1));
    expect(generateScenario('outage', 7).workload).not.toEqual(generateScenario('outage', 8).workload);
  });

  it('draws log-uniform latencies and client rates from consecutive seeds', () => {
    const workloads = generateScenarios(['flaky'], 1, 400).map(({ workload }) => workload);
    const getShare = (predicate) => workloads.filter(predicate).length / workloads.length;
    expect(getShare(({ latency }) => latency >= 5 && latency <= 3000)).toBe(1);
    expect(getShare(({ latency }) => latency < Math.sqrt(5 * 3000))).toBeCloseTo(0.5, 1);
    expect(getShare(({ callsPerSecond, clientCount }) => callsPerSecond / clientCount < 10)).toBeCloseTo(0.5, 1);
    expect(getShare(({ callsPerSecond }) => callsPerSecond <= 1000)).toBe(1);
  });
});
