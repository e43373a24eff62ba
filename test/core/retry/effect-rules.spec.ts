import { describe, expect, it } from '@jest/globals';
import { AttemptScope } from '../../../lib/core/context/attempt-scope.js';
import { EffectLog } from '../../../lib/core/context/effect-log.js';
import { ObservedRequest } from '../../../lib/core/context/observed-request.js';
import { Attempt } from '../../../lib/core/execution/attempt.js';
import { applyObservations, isVagueFailure } from '../../../lib/core/retry/apply-observations.js';
import { evaluateFailure, evaluateTimeout } from '../../../lib/core/retry/retry-decision.js';
import { markFailure, RetryPolicy, RetryTimeoutError } from '../../../lib/index.js';
import { createFailure, createHttpError } from '../../support/failures.js';
import { getResolvedPolicy } from '../../support/internals.js';

// The specs in test/core/context send real requests through each client. This one asserts each rule at its boundary.

const RETRY_AFTER = { 'retry-after': '2' };

function startRequest(log, method = 'POST') {
  return new ObservedRequest(method, method === 'GET' ? [] : [log], [log]);
}

/** Each request is `[method, status, headers]`. One without a status was sent, and its connection was lost. */
function createLog(requests: any[][], log = new EffectLog()) {
  for (const [method, status, headers = {}] of requests) {
    const request = startRequest(log, method);
    request.wasSent = true;
    if (status) request.recordResponse(status, new Map(Object.entries(headers)));
    else request.recordError();
  }
  return log;
}

describe('a POST', () => {
  it.each<[number, object]>([
    ...[101, 200, 303, 399, 500, 503].map((status): [number, object] => [status, {}]),
    [502, RETRY_AFTER],
    [503, { 'retry-after': 'soon' }],
    [503, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '2' }],
    [408, { 'content-type': 'application/JSON' }],
  ])('may have been applied after status %i with %j', (status, headers) => {
    expect(createLog([['POST', status, headers]]).evidence).toBe(`POST sent, ${status}`);
  });

  it.each<[number, object]>([
    ...[307, 308, 400, 408, 499].map((status): [number, object] => [status, {}]),
    [503, { ...RETRY_AFTER, 'content-type': 'text/html' }],
    [408, { 'content-type': 'text/html' }],
    [409, { 'content-type': 'application/json' }],
  ])('was not applied after status %i with %j', (status, headers) => {
    expect(createLog([['POST', status, headers]]).evidence).toBeUndefined();
  });

  it('is still pending after an informational response', () => {
    expect(createLog([['POST', 100]])).toMatchObject({ evidence: 'POST sent', lastCompletedRequest: undefined });
  });

  it.each([
    [false, undefined],
    [true, 'POST sent'],
  ])('that fails without a response, with wasSent: %p, leaves the evidence %p', (wasSent, evidence) => {
    const log = new EffectLog();
    const request = startRequest(log);
    if (wasSent) request.wasSent = true;
    request.recordError();
    expect(log).toMatchObject({ evidence, lastCompletedRequest: request });
  });

  it('whose response body fails stays an effect, and does not complete a second time', () => {
    const log = new EffectLog();
    const request = startRequest(log);
    request.recordResponse(200, new Map());
    createLog([['GET', 503]], log);
    request.recordError();
    expect(log).toMatchObject({ evidence: 'POST sent, 200', lastCompletedRequest: { status: 503 } });
  });

  it("that is retracted twice does not retract another request's effect", () => {
    const log = createLog([['PATCH', 200]]);
    const request = startRequest(log);
    request.markNotApplied();
    request.markNotApplied();
    expect(log.evidence).toBe('PATCH sent, 200');
  });
});

describe('the evidence of three effects', () => {
  it.each([
    [[], 'C'],
    [[0], 'C'],
    [[2], 'B'],
    [[1, 2], 'request sent'],
    [[0, 1, 2], undefined],
  ])('after removing the indexes %j is %p', (indexes, expected) => {
    const log = new EffectLog();
    const effects = ['A', 'B', 'C'].map((evidence) => ({ evidence }));
    for (const effect of effects) log.addEffect(effect);
    for (const index of indexes) log.removeEffect(effects[index]!);
    expect(log.evidence).toBe(expected);
  });

  it('names the applied one after the two later ones were rejected', () => {
    expect(
      createLog([
        ['PATCH', 200],
        ['POST', 429],
        ['POST', 429],
      ]).evidence,
    ).toBe('PATCH sent, 200');
  });
});

describe('applyObservations', () => {
  const apply = (failure, requests, error: unknown = new Error('boom')) =>
    applyObservations(failure, error, createLog(requests));

  it.each(['aborted', 'permanent', 'quota'])('keeps the kind %s after an applied POST', (kind) => {
    expect(apply({ kind }, [['POST', 200]])).toEqual({ kind });
  });

  it.each([
    ['GET', undefined],
    ['POST', 'POST'],
  ])('after an applied POST, turns the method %s of the error into %p', (method, expected) => {
    const failure = apply({ kind: 'server', method }, [['POST', 200]]);
    expect(failure).toEqual({ kind: 'ambiguous', method: expected, evidence: 'POST sent, 200' });
  });

  it('keeps the kind that x-should-retry: false gave, and makes the underlying kind ambiguous', () => {
    const failure = apply({ kind: 'permanent', underlying: 'server' }, [['POST', 200]]);
    expect(failure).toEqual({ kind: 'permanent', underlying: 'ambiguous', evidence: 'POST sent, 200' });
  });

  it.each([
    ['a vague error after a 404', 'unknown', 404, new Error('boom')],
    ['a thrown response body after a 503', 'permanent', 503, { code: 'E1', message: 'unavailable' }],
  ])('does not let %s hide an applied POST', (_description, kind, status, error) => {
    expect(
      apply(
        { kind },
        [
          ['POST', 200],
          ['GET', status],
        ],
        error,
      ).kind,
    ).toBe('ambiguous');
  });

  it.each([
    [{ kind: 'unknown', code: 'E1' }, ['GET', 400], { kind: 'permanent', code: 'E1', status: 400, method: 'GET' }],
    [{ kind: 'unknown' }, ['GET', 304, RETRY_AFTER], { kind: 'unknown' }],
    [{ kind: 'unknown' }, ['GET'], { kind: 'unknown' }],
    [{ kind: 'transient' }, ['GET', 400], { kind: 'transient' }],
    [{ kind: 'transient' }, ['GET', 400, RETRY_AFTER], { kind: 'transient', retryAfter: 2000 }],
    [{ kind: 'transient', retryAfter: 5 }, ['GET', 503, RETRY_AFTER], { kind: 'transient', retryAfter: 5 }],
    [{ kind: 'throttled' }, ['GET', 200, RETRY_AFTER], { kind: 'throttled', retryAfter: 2000 }],
  ])('combines %j with the request %j into %j', (failure, request, expected) => {
    expect(apply(failure, [request])).toStrictEqual(expected);
  });

  it.each([
    [undefined, [['POST', 200]], 'throttled'],
    [undefined, [['POST', 500]], 'throttled'],
    [undefined, [['POST', 201]], 'ambiguous'],
    [undefined, [['POST']], 'ambiguous'],
    [
      undefined,
      [
        ['POST', 200],
        ['POST', 200],
      ],
      'ambiguous',
    ],
    [
      undefined,
      [
        ['POST', 200],
        ['GET', 200],
      ],
      'ambiguous',
    ],
    [429, [['POST', 200]], 'throttled'],
    [503, [['POST', 503]], 'throttled'],
    [
      429,
      [
        ['GET', 429],
        ['POST', 200],
      ],
      'ambiguous',
    ],
    [400, [['GET', 400], ['GET'], ['POST', 200]], 'ambiguous'],
  ])('makes a throttling error with status %p after %j %s', (status, requests, expectedKind) => {
    expect(apply({ kind: 'throttled', status }, requests).kind).toBe(expectedKind);
  });

  it('does not excuse a POST with throttling that has another origin, or while that POST is pending', () => {
    expect(apply({ kind: 'throttled' }, [['POST', 200]], createFailure('throttled')).kind).toBe('ambiguous');
    expect(apply({ kind: 'throttled' }, [['POST', 100]]).kind).toBe('ambiguous');
  });

  it('does not excuse a POST that completed last if another one started after it', () => {
    const log = new EffectLog();
    const [first, second] = [startRequest(log), startRequest(log)];
    second.recordResponse(429, new Map());
    first.recordResponse(200, new Map());
    expect(applyObservations({ kind: 'throttled' }, new Error('boom'), log).kind).toBe('ambiguous');
  });

  it.each([
    [{ kind: 'transient' }, 'ambiguous'],
    [{ kind: 'throttled', status: 429 }, 'ambiguous'],
    [{ kind: 'throttled' }, 'throttled'],
  ])('with an unattributed request, makes %j %s', (failure: any, expectedKind) => {
    const log = Object.assign(new EffectLog(), { hasUnattributedRequest: true });
    expect(applyObservations(failure, new Error('boom'), log).kind).toBe(expectedKind);
  });
});

it.each([
  [{ kind: 'unknown' }, new Error('boom'), true],
  [{ kind: 'server' }, new Error('boom'), true],
  [{ kind: 'server', method: 'GET' }, new Error('boom'), false],
  [{ kind: 'transient' }, new Error('boom'), false],
  [{ kind: 'permanent' }, new Error('boom'), false],
  [{ kind: 'permanent' }, { code: 'E1', message: 'body' }, true],
  [{ kind: 'permanent', status: 400 }, { code: 'E1', message: 'body' }, false],
  [{ kind: 'permanent' }, markFailure({ code: 'E1', message: 'marked' }, 'permanent'), false],
])('isVagueFailure(%j, %j) is %p', (failure: any, error, expected) => {
  expect(isVagueFailure(failure, error)).toBe(expected);
});

describe('evaluateFailure', () => {
  function evaluate(error, prepareScope: (scope) => unknown, evaluateError: typeof evaluateTimeout = evaluateFailure) {
    const attempt = new Attempt();
    const scope = (attempt.scope = new AttemptScope(undefined, false, false));
    prepareScope(scope);
    const evaluation = evaluateError(getResolvedPolicy(new RetryPolicy({ idempotent: true })), error, attempt);
    scope.close();
    return evaluation;
  }

  it.each([
    ['the attempt itself', false, 'transient'],
    ['the last attempt of an inner call', true, 'ambiguous'],
  ])('after a POST, with a mark from %s (isInner: %p), gives the kind %s', (_source, isInner, expectedKind) => {
    const error = createFailure('transient');
    const { failure } = evaluate(error, (scope) => {
      createLog([['POST', 200]], scope.getEffectLog());
      if (isInner) scope.recordExhaustedCall(error, { attempts: 4 });
    });
    expect(failure.kind).toBe(expectedKind);
  });

  it.each([
    ['unknown', 4, 'nested'],
    ['server', 4, 'nested'],
    ['transient', 4, undefined],
    ['unknown', 0, undefined],
  ])('for a new %s error after an inner call gave up with %d attempts, gives %p', (kind, attempts, expectedReason) => {
    const error = kind === 'server' ? createHttpError(500) : createFailure(kind);
    const evaluation = evaluate(error, (scope) => scope.recordExhaustedCall(new Error('inner'), { attempts }));
    expect(evaluation).toMatchObject({ giveUpReason: expectedReason, outcome: 'failed' });
  });

  it("does not make a timeout nested because its cause is an inner call's last error", () => {
    const cause = new Error('inner');
    const error = new RetryTimeoutError('outer', 'attemptTimeout', { cause });
    const evaluation = evaluate(error, (scope) => scope.recordExhaustedCall(cause, { attempts: 4 }), evaluateTimeout);
    expect(evaluation).toMatchObject({ giveUpReason: undefined, outcome: 'failed' });
  });
});
