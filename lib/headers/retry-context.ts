import { parseDictionary } from 'structured-headers';
import * as v from 'valibot';
import type { Priority } from '../core/options/retry-options.js';
import { createIntegerSchema, MAX_TIMER_MS, prioritySchema } from '../core/options/schemas.js';
import { formatText, unwrapText } from './structured-text.js';

/** The members of the `Retry-Context` request header. */
export interface ClientTags {
  client?: string;
  version?: string;
  feature?: string;
  priority?: Priority;
  /** The attempt number, from 1. */
  attempt?: number;
  /** The client's consecutive failures against this server. */
  failures?: number;
  /** How much longer the client waits for the response, in ms. */
  timeout?: number;
}

/** Fits three text values of 200 characters in any script, at up to 9 bytes per escaped character. */
const MAX_HEADER_LENGTH = 6144;

const textSchema = v.pipe(v.string(), v.maxLength(200));
// Drops unknown keys, so that a newer client can add some.
const tagsSchema = v.partial(
  v.object({
    client: textSchema,
    version: textSchema,
    feature: textSchema,
    priority: prioritySchema.schema,
    attempt: createIntegerSchema(1).schema,
    failures: createIntegerSchema(0).schema,
    // An invalid timeout does not invalidate the other tags.
    timeout: v.fallback(v.optional(v.pipe(createIntegerSchema(1).schema, v.maxValue(MAX_TIMER_MS))), undefined),
  }),
);

/** Rounds `tags.timeout` up to an integer from 1, and omits it above `MAX_TIMER_MS`, which includes `Infinity`. */
export function formatRetryContext(tags: ClientTags): string {
  const { client, version, feature, priority, attempt, failures, timeout } = tags;
  const members: string[] = [];
  if (client !== undefined) members.push(`client=${formatText(client)}`);
  if (version !== undefined) members.push(`version=${formatText(version)}`);
  if (feature !== undefined) members.push(`feature=${formatText(feature)}`);
  if (priority !== undefined) members.push(`priority=${priority}`);
  if (attempt !== undefined) members.push(`attempt=${attempt}`);
  if (failures !== undefined) members.push(`failures=${failures}`);
  if (timeout !== undefined && timeout <= MAX_TIMER_MS) members.push(`timeout=${Math.max(1, Math.ceil(timeout))}`);
  return members.join(', ');
}

/** Returns `undefined` if `header` is absent, empty, malformed or oversized. */
export function parseRetryContext(header: string | string[] | undefined): ClientTags | undefined {
  const line = Array.isArray(header) ? header.join(', ') : header;
  if (!line || line.length > MAX_HEADER_LENGTH) return undefined;
  try {
    const members = [...parseDictionary(line)].map(([key, [value]]) => [key, unwrapText(value)] as const);
    return v.parse(tagsSchema, Object.fromEntries(members));
  } catch {
    return undefined;
  }
}
