import { getInnerErrors } from './error-chain.js';
import { type Failure, type FailureKind, getUnderlyingKind } from './failure.js';
import { getErrorCode, runClassifiers } from './classifiers/index.js';
import { getPushbackDelay } from './classifiers/grpc.js';
import { getNoRetryStatusKind } from './classifiers/http.js';
import { isSerializedError } from './classifiers/microservices.js';
import type { ClassifierInput } from './classifier.js';
import { getResponseInfo, getRequestMethod, wasRedirected } from './http-response.js';
import { getMark } from './mark-failure.js';
import { MAX_ENTRIES, asString } from '../util/properties.js';
import { type ErrorProperties, getErrorProperties } from './error-properties.js';

interface Classification extends Failure {
  /** The kind comes from `markFailure`. */
  readonly isMarked: boolean;
}

/** Among sibling errors, the kind with the lowest index decides. */
const KIND_PRECEDENCE: readonly FailureKind[] = [
  'ambiguous',
  'server',
  'throttled',
  'transient',
  'quota',
  'permanent',
  'aborted',
  'unknown',
];

/** Classifies a thrown value by its properties, not by its class. Never throws. */
export function classifyFailure(error: unknown): Failure {
  const { kind, retryAfter, status, code, method, underlying, isMarked } = classifyError(error);
  const failure: { -readonly [K in keyof Failure]: Failure[K] } = { kind };
  // A remote handler or a validator threw this on purpose.
  if (kind === 'unknown' && !isMarked && isSerializedError(error)) failure.kind = 'permanent';
  if (retryAfter !== undefined) failure.retryAfter = retryAfter;
  if (status !== undefined) failure.status = status;
  if (code !== undefined) failure.code = code;
  if (method !== undefined) failure.method = method;
  if (underlying !== undefined) failure.underlying = underlying;
  return failure;
}

function classifyError(error: unknown, visited?: Set<unknown>): Classification {
  const input = createClassifierInput(error);
  const { properties } = input;
  const mark = getMark(error);
  const result = mark?.kind ?? runClassifiers(input);
  const own: Classification = {
    kind: typeof result === 'object' ? result.fallbackKind : (result ?? 'unknown'),
    isMarked: mark !== undefined,
    retryAfter: mark?.retryAfter ?? input.http?.retryAfter ?? getPushbackDelay(properties),
    status: input.http?.status,
    code: getErrorCode(input),
    method: getRequestMethod(properties),
    underlying: !mark && result === 'permanent' ? getNoRetryStatusKind(input.http) : undefined,
  };
  const inner = classifyInnerErrors(input, visited);
  const classification = inner
    ? mergeClassifications(own, inner, doesCauseDecide(own, inner, typeof result === 'object'))
    : own;
  const isAmbiguous =
    followsHandledRequest(properties, classification) ||
    (own.underlying && inner && getUnderlyingKind(inner) === 'ambiguous');
  return isAmbiguous
    ? { ...classification, [classification.underlying ? 'underlying' : 'kind']: 'ambiguous' }
    : classification;
}

function createClassifierInput(error: unknown): ClassifierInput {
  const properties = getErrorProperties(error);
  const name = asString(properties.name);
  return {
    error,
    properties,
    name: name === 'Error' || name === '' ? asString(properties.className) : name,
    code: asString(properties.code),
    message: asString(typeof error === 'string' ? error : properties.message),
    http: getResponseInfo(error, properties),
  };
}

function classifyInnerErrors(
  { error, properties }: ClassifierInput,
  visitedErrors: Set<unknown> | undefined,
): Classification | undefined {
  const errors = getInnerErrors(properties);
  if (errors.length === 0) return undefined;
  const visited = visitedErrors ?? new Set([error]);
  const classifications: Classification[] = [];
  for (const inner of errors) {
    if (visited.size < MAX_ENTRIES && !visited.has(inner))
      classifications.push(classifyError(inner, visited.add(inner)));
  }
  const getRank = (member: Classification): number =>
    getUnderlyingKind(member) === 'ambiguous' ? 0 : KIND_PRECEDENCE.indexOf(member.kind);
  classifications.sort((a, b) => getRank(a) - getRank(b));
  const [first] = classifications;
  if (!first) return undefined;
  // One member's idempotent method does not apply to another member that may have been applied.
  const methods = classifications
    .filter((member) => ['ambiguous', 'server'].includes(getUnderlyingKind(member)))
    .map(({ method }) => method);
  if (methods.every((method) => method === first.method)) return first;
  return { ...first, method: methods.find((method) => method === 'POST' || method === 'PATCH') };
}

function doesCauseDecide(own: Classification, inner: Classification, isFallback: boolean): boolean {
  if (own.isMarked) return false;
  if (own.kind === 'unknown') return true;
  if (inner.kind === 'unknown') return false;
  // Clients implement a timeout with an abort, so either error can wrap the other.
  if (own.kind === 'aborted') return inner.kind === 'ambiguous';
  if (isFallback) return inner.isMarked || inner.kind !== 'aborted';
  if (own.kind === 'permanent' || own.kind === 'quota') return false;
  return inner.isMarked || (own.status !== undefined && getUnderlyingKind(inner) === 'ambiguous');
}

function mergeClassifications(own: Classification, inner: Classification, innerDecides: boolean): Classification {
  const [first, second] = innerDecides ? [inner, own] : [own, inner];
  return {
    kind: first.kind,
    isMarked: first.isMarked,
    underlying: first.underlying,
    retryAfter: first.retryAfter ?? second.retryAfter,
    status: own.status ?? inner.status,
    code: first.code ?? second.code,
    // A marked error's cause may be an earlier attempt, whose method belongs to another request.
    method: own.isMarked ? own.method : (own.method ?? inner.method),
  };
}

/** A rejection after a redirect does not undo a write that the first server handled. */
function followsHandledRequest(properties: ErrorProperties, classification: Classification): boolean {
  const { isMarked, method } = classification;
  const kind = getUnderlyingKind(classification);
  const appearsUnapplied = !isMarked && (kind === 'transient' || kind === 'throttled');
  return appearsUnapplied && method !== 'GET' && method !== 'HEAD' && wasRedirected(properties);
}
