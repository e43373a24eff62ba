import { type Dictionary, type InnerList, isInnerList, type Item, parseDictionary } from 'structured-headers';
import * as v from 'valibot';
import { type ParsedDirective, parseDirective } from '../core/directives/directive.js';
import { RetryConfigError } from '../core/errors.js';
import { createDurationSchema } from '../core/options/schemas.js';
import { formatText, unwrapText } from './structured-text.js';

const MAX_HEADER_LENGTH = 8192;
/** The upper limit of `ttl` and `pause` in a received header. */
const MAX_DIRECTIVE_DURATION_MS = 15 * 60_000;

type Member = Item | InnerList;

/** A number without a unit is ambiguous: `Retry-After` uses seconds, and this library's options use milliseconds. */
const textWithUnitSchema = v.pipe(v.string(), v.regex(/[a-z]\s*$/i));
const durationSchema = createDurationSchema('from 0', (value) => value >= 0).schema;

const parseDuration = (value: unknown): number =>
  v.parse(durationSchema, v.parse(textWithUnitSchema, unwrapText(value)));
const parseCappedDuration = ([value]: Member): number => Math.min(parseDuration(value), MAX_DIRECTIVE_DURATION_MS);
const getBareValue = ([value]: Member): unknown => unwrapText(value);
const getItems = (member: Member): Item[] => (isInnerList(member) ? member[0] : [member]);
const parseJobPeriod = (item: Item): [string, number] => [
  v.parse(v.string(), getBareValue(item)),
  parseDuration(item[1].get('period')),
];

const MEMBERS: readonly { key: string; expected: string; parse: (member: Member) => object }[] = [
  {
    key: 'ttl',
    expected: 'a duration above 0 with a unit, such as "5m"',
    parse: (member) => ({ ttl: parseCappedDuration(member) }),
  },
  {
    key: 'pause',
    expected: 'a duration with a unit, such as "30s"',
    parse: (member) => ({ pause: parseCappedDuration(member) }),
  },
  {
    key: 'delay-factor',
    expected: 'a number from 1 to 1000',
    parse: (member) => ({ delayFactor: getBareValue(member) }),
  },
  {
    key: 'max-attempts',
    expected: 'a whole number from 1',
    parse: (member) => ({ maxAttempts: getBareValue(member) }),
  },
  {
    key: 'periods',
    expected: 'up to 100 jobs, such as ("sync";period="20m")',
    parse: (member) => ({ periods: Object.fromEntries(getItems(member).map(parseJobPeriod)) }),
  },
  {
    key: 'blocked-features',
    expected: 'up to 100 names, such as ("search" "export")',
    parse: (member) => ({ blockedFeatures: getItems(member).map(getBareValue) }),
  },
];

function formatDuration(milliseconds: number): string {
  return milliseconds % 1000 === 0 ? `"${milliseconds / 1000}s"` : `"${Math.ceil(milliseconds)}ms"`;
}

/** Omits `directive.policy`, because a server does not know the names of its clients' policies. */
export function formatRetryControl(directive: ParsedDirective): string {
  const { ttl, pause, delayFactor, maxAttempts, periods, blockedFeatures } = directive;
  const members = [`ttl=${formatDuration(ttl)}`];
  if (pause !== undefined) members.push(`pause=${formatDuration(pause)}`);
  if (delayFactor !== undefined) members.push(`delay-factor=${Number(delayFactor.toFixed(3))}`);
  if (maxAttempts !== undefined) members.push(`max-attempts=${maxAttempts}`);
  if (periods) {
    const jobs = Object.entries(periods).map(([job, period]) => `${formatText(job)};period=${formatDuration(period)}`);
    members.push(`periods=(${jobs.join(' ')})`);
  }
  if (blockedFeatures) members.push(`blocked-features=(${blockedFeatures.map(formatText).join(' ')})`);
  const header = members.join(', ');
  assertHeaderLength(header);
  return header;
}

/** The errors are logged, so they never quote `header`, which is untrusted input. */
export function parseRetryControl(header: string): ParsedDirective {
  const members = new Map([...parseHeaderDictionary(header)].map(([key, member]) => [removeSeparators(key), member]));
  if (members.has('policy')) throw createHeaderError('a header cannot name a policy');
  const fields = {};
  for (const { key, expected, parse } of MEMBERS) {
    const member = members.get(removeSeparators(key));
    if (!member) continue;
    try {
      // Validated after each member, so that the error can name the key.
      parseDirective({ pause: 0, ...Object.assign(fields, parse(member)) });
    } catch {
      throw createHeaderError(`${key} must be ${expected}`);
    }
  }
  if (Object.keys(fields).every((key) => key === 'ttl')) {
    throw createHeaderError('it changes nothing. Set pause, delay-factor, max-attempts, periods or blocked-features');
  }
  const directive = parseDirective(fields);
  return { ...directive, ttl: Math.min(directive.ttl, MAX_DIRECTIVE_DURATION_MS) };
}

function parseHeaderDictionary(header: string): Dictionary {
  assertHeaderLength(header);
  try {
    return parseDictionary(header);
  } catch {
    throw createHeaderError(
      'it is not an RFC 9651 dictionary. Use lower-case keys and quoted durations, as in pause="30s"',
    );
  }
}

function assertHeaderLength(header: string): void {
  if (header.length > MAX_HEADER_LENGTH) throw createHeaderError(`it is longer than ${MAX_HEADER_LENGTH} bytes`);
}

/** `max-attempts`, `max_attempts` and `maxattempts` are one key. */
function removeSeparators(key: string): string {
  return key.replace(/[-_]/g, '');
}

function createHeaderError(reason: string): RetryConfigError {
  return new RetryConfigError(`Retry-Control header: ${reason}.`);
}
