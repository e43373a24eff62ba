import { expect, it } from '@jest/globals';
import { classifyFailure } from '../../lib/classification/classify-failure.js';
import { errorShapes } from '../fixtures/error-shapes.js';

const labelOverrides = {
  // The upstream may still be working on the request.
  'nestjs-common.GatewayTimeout': 'ambiguous',
  'axios.http-504': 'ambiguous',
  'ky2.http-504': 'ambiguous',
  // A bare string shows nothing. The call's own signal tells that it was aborted.
  'fetch.abort-custom-reason': 'unknown',
};

it.each(errorShapes)('classifies $id', ({ id, kind, error }) => {
  expect(classifyFailure(error).kind).toBe(labelOverrides[id] ?? kind);
});

it.each(errorShapes.filter(({ kind }) => kind === 'ambiguous'))('keeps $id ambiguous inside wrappers', ({ error }) => {
  const wrapped = new Error('could not place the order', { cause: error });
  expect(classifyFailure(wrapped).kind).toBe('ambiguous');
  expect(classifyFailure({ status: 503, cause: wrapped }).kind).toBe('ambiguous');
});
