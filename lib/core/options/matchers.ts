import * as v from 'valibot';
import { getErrorChain } from '../../classification/error-chain.js';
import { FAILURE_KINDS, type Failure } from '../../classification/failure.js';
import { getProperty } from '../../util/properties.js';
import { CallRejectedError } from '../errors.js';
import { parseMatcherList, type StatusRange } from './matcher-list.js';
import type { FailureContext } from './retry-options.js';
import { createSchema, isAsyncFunction } from './schemas.js';

export type Matcher = (error: unknown, failure: Failure, context: FailureContext) => unknown;

type Class = abstract new (...args: never[]) => unknown;
type Predicate = (error: unknown, context: FailureContext) => unknown;

/** Errors compiled to ES5, such as RxJS's, are plain functions whose prototype is an Error. */
function isClass(rule: Class | Predicate): rule is Class {
  const { prototype } = rule as { prototype?: object };
  return (prototype !== undefined && 'message' in prototype) || /^class\b/.test(Function.prototype.toString.call(rule));
}

function createFunctionMatcher(rule: Class | Predicate): Matcher {
  if (isClass(rule)) return (error) => getErrorChain(error).some((error) => error instanceof rule);
  return (error, _failure, context) => rule(error, context);
}

/** Matches a failure kind, a status, a code, a name or a rejection's reason. `'503'` from the environment means the same as `503`. */
function createCodeMatcher(rule: string | number): Matcher {
  const expected = String(rule).toUpperCase();
  const isExpected = (code: unknown): boolean =>
    (typeof code === 'string' || typeof code === 'number') && String(code).toUpperCase() === expected;
  const hasExpectedCode = (error: unknown): boolean =>
    ['code', 'responseCode', 'name'].some((key) => isExpected(getProperty(error, key))) ||
    (error instanceof CallRejectedError && isExpected(error.reason));
  return (error, { kind, status, code }) =>
    [kind, status, code].some(isExpected) || getErrorChain(error).some(hasExpectedCode);
}

function createRangeMatcher({ min, max }: StatusRange): Matcher {
  return (_error, { status }) => status !== undefined && status >= min && status <= max;
}

/** Returns `undefined` if `rule` is not valid. */
function createMatchers(rule: unknown): Matcher[] | undefined {
  if (typeof rule === 'number') return Number.isInteger(rule) ? [createCodeMatcher(rule)] : undefined;
  if (typeof rule === 'function') return isAsyncFunction(rule) ? undefined : [createFunctionMatcher(rule as Predicate)];
  if (typeof rule !== 'string') return undefined;
  return parseMatcherList(rule)?.map((item) =>
    typeof item === 'string' ? createCodeMatcher(item) : createRangeMatcher(item),
  );
}

export const matchersSchema = createSchema<readonly Matcher[]>(
  "an error class, a code or name such as 'ECONNRESET', an HTTP status or a range such as '500-599', " +
    `a failure kind (${FAILURE_KINDS.join(', ')}), a predicate that is not async, or a list of these. ` +
    'Only a predicate can match a message',
  v.pipe(
    v.unknown(),
    v.transform((rules) => [rules].flat().flatMap(createMatchers)),
    v.array(v.custom<Matcher>((matcher) => matcher !== undefined)),
  ),
);
