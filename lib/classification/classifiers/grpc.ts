import { createKindLookup, type Classifier } from '../classifier.js';
import { showsUnknownOutcome } from '../error-text.js';
import { getProperty } from '../../util/properties.js';
import type { ErrorProperties } from '../error-properties.js';

const [CANCELLED, UNKNOWN, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, ABORTED, INTERNAL, UNAVAILABLE] = [
  1, 2, 4, 8, 10, 13, 14,
];
const MAX_STATUS = 16;
const PUSHBACK = 'grpc-retry-pushback-ms';

const getKindByStatus = createKindLookup({
  aborted: [CANCELLED],
  server: [UNAVAILABLE],
  // An RPC has no safe method, so a handler that failed may have applied part of its work.
  ambiguous: [UNKNOWN, INTERNAL, DEADLINE_EXCEEDED],
  quota: [RESOURCE_EXHAUSTED],
  transient: [ABORTED],
});

/** grpc-js uses the server's statuses for its own failures too, and only `details` tells them apart. */
const getKindByDetails = createKindLookup({
  permanent: [
    /message larger than max|^(Request message serialization failure|Failed to parse DNS|Channel closed before call)|self.signed cert|certificate has expired|unable to verify|does not match certificate/,
  ],
  transient: [
    /^(No connection established|Name resolution failed|Stream refused by server|Failed to start HTTP\/2 stream)/,
  ],
  ambiguous: [
    /^(Connection dropped|Call cancelled|Received RST_STREAM|Response message parsing|Write (error|failed)|No status information)|\b(ECONNRESET|EPIPE|ETIMEDOUT)\b|^Received HTTP status code 504/,
  ],
});

export const classifyGrpcError: Classifier = (input) => {
  const { properties } = input;
  const { details, code: status } = properties;
  if (typeof details !== 'string') return undefined;
  if (typeof status !== 'number' || status < CANCELLED || status > MAX_STATUS) return undefined;
  const general = getKindByStatus(String(status)) ?? 'permanent';
  if (general === 'permanent' || status === DEADLINE_EXCEEDED) return general;
  if (getPushbackValue(properties) === undefined) {
    // A proxy reports a lost upstream connection as UNAVAILABLE.
    const isLost = status === UNAVAILABLE && showsUnknownOutcome({ ...input, message: details });
    return getKindByDetails(details) ?? (isLost ? 'ambiguous' : general);
  }
  // A negative or unreadable pushback means "do not retry" (gRFC A6).
  if (getPushbackDelay(properties) === undefined) return 'permanent';
  return status === UNAVAILABLE || status === RESOURCE_EXHAUSTED ? 'throttled' : general;
};

/** Returns the delay in milliseconds that a gRPC server requested. */
export function getPushbackDelay(properties: ErrorProperties): number | undefined {
  const value = getPushbackValue(properties);
  return typeof value === 'string' && /^\d{1,15}$/.test(value.trim()) ? Number(value) : undefined;
}

function getPushbackValue({ metadata }: ErrorProperties): unknown {
  const get = getProperty(metadata, 'get');
  try {
    const values: unknown = typeof get === 'function' ? get.call(metadata, PUSHBACK) : getProperty(metadata, PUSHBACK);
    return Array.isArray(values) ? values[0] : values;
  } catch {
    return undefined;
  }
}
