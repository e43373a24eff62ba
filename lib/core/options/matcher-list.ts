import { getSystemErrorMap } from 'node:util';
import { FAILURE_KINDS } from '../../classification/failure.js';
import { suggestOptionName } from './parse-fields.js';

/** HTTP statuses from `min` to `max`, inclusive. */
export interface StatusRange {
  readonly min: number;
  readonly max: number;
}

const MAX_LIST_LENGTH = 4096;
const MAX_ITEM_LENGTH = 200;

const RANGE_OPERATOR = /(?<=\b\d{3}) ?(?:[-–—]|\.{2,3}|to) ?(?=\d{3}\b)/gi;
/** Quotes and brackets remain when a list in JSON or YAML syntax is read from an environment variable. */
const SEPARATOR = /[,;|\n"'`[\]]|(?<=\b\d[\dx]{2}) ?\/ ?(?=\d)/i;
/** An integer, or a code or name such as `40P01`, `ORA-00060`, `auth/user-not-found` or `Neo.ClientError.Security`. */
const CODE = /^-?\d+$|^(?![\dx.:/-]+$)[\p{L}\d_$][\p{L}\d_$.:/-]*$|^x+$/iu;

function isFailureKind(item: string): boolean {
  return FAILURE_KINDS.some((kind) => kind === item.toLowerCase());
}

/** Whether `item` is an ordinary word, as in "connection refused", and not a code such as `econnreset`. */
function isProseWord(item: string): boolean {
  if (!/^[A-Z]?[a-z]+$/.test(item) || isFailureKind(item)) return false;
  const code = item.toUpperCase();
  // Node derives ENOTFOUND from EAI_NONAME, so the system's list lacks it.
  const systemCodes = ['ENOTFOUND', ...[...getSystemErrorMap().values()].map(([name]) => name)];
  return !systemCodes.includes(code);
}

function parseItem(item: string): string | StatusRange | undefined {
  const bounds = /^[1-5](?:xx|\dx)$/i.test(item)
    ? [item.replace(/x/gi, '0'), item.replace(/x/gi, '9')]
    : /^([1-5]\d\d)-([1-5]\d\d)$/.exec(item)?.slice(1);
  if (bounds) {
    const [min, max] = bounds.map(Number) as [number, number];
    return min <= max ? { min, max } : undefined;
  }
  if (isFailureKind(item)) return item;
  const isMisspelledKind = item === item.toLowerCase() && suggestOptionName(item, [...FAILURE_KINDS]) !== '';
  return CODE.test(item) && item.length <= MAX_ITEM_LENGTH && !isMisspelledKind ? item : undefined;
}

/** Splits `text` into codes and status ranges. Returns `undefined` if it is empty or if any part can match nothing. */
export function parseMatcherList(text: string): (string | StatusRange)[] | undefined {
  if (text.length > MAX_LIST_LENGTH) return undefined;
  const groups = text
    .replace(/[^\S\n]+/g, ' ')
    .replace(RANGE_OPERATOR, '-')
    .split(SEPARATOR)
    .map((group) => group.split(' ').filter(Boolean));
  if (groups.some((words) => words.length > 1 && words.some(isProseWord))) return undefined;
  const items = groups.flat().map(parseItem);
  return items.length > 0 && items.every((item) => item !== undefined) ? items : undefined;
}
