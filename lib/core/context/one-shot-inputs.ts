import { isObject } from '../../util/properties.js';

/** The most elements or properties of one argument that are inspected. */
const MAX_INSPECTED_PROPERTIES = 1000;

/** An argument that can be read only once. `wasRead` says whether it has been read since it was found. */
export interface OneShotInput {
  wasRead(): boolean;
}

interface Candidate {
  on?: unknown;
  pipe?: unknown;
  next?: (...args: unknown[]) => unknown;
  locked?: unknown;
  bodyUsed?: unknown;
  readable?: unknown;
  readableDidRead?: boolean;
  readableFlowing?: boolean | null;
}

const readCountByIterator = new WeakMap<object, { count: number }>();

/** Returns the unread streams and iterators among `args` and their direct properties, or undefined if there are none. */
export function findOneShotInputs(args: readonly unknown[]): OneShotInput[] | undefined {
  let inputs: OneShotInput[] | undefined;
  for (const argument of args) {
    if (!isObject(argument) || ArrayBuffer.isView(argument)) continue;
    try {
      const own = watchInput(argument);
      if (own) (inputs ??= []).push(own);
      else inputs = addProperties(argument, inputs);
    } catch {
      // An argument whose getter or proxy throws must still reach the method.
    }
  }
  return inputs;
}

/** Runs on every call. `Object.values` would cost more than the rest of a successful one. */
function addProperties(argument: object, inputs: OneShotInput[] | undefined): OneShotInput[] | undefined {
  if (Array.isArray(argument)) {
    const count = Math.min(argument.length, MAX_INSPECTED_PROPERTIES);
    for (let index = 0; index < count; index++) inputs = addInput(argument[index], inputs);
    return inputs;
  }
  let count = 0;
  for (const key in argument) {
    if (count++ === MAX_INSPECTED_PROPERTIES) break;
    inputs = addInput((argument as Record<string, unknown>)[key], inputs);
  }
  return inputs;
}

function addInput(value: unknown, inputs: OneShotInput[] | undefined): OneShotInput[] | undefined {
  const input = typeof value === 'object' && value !== null && watchInput(value);
  if (input) (inputs ??= []).push(input);
  return inputs;
}

function watchInput(source: Candidate): OneShotInput | undefined {
  if (typeof source.pipe === 'function' && typeof source.on === 'function') return watchNodeStream(source);
  if (typeof source.next === 'function' && (Symbol.iterator in source || Symbol.asyncIterator in source)) {
    return watchIterator(source);
  }
  if (source.locked === false && 'getReader' in source) return watchWebStream(source as ReadableStream);
  // A fetch `Request` or `Response`.
  if (source.bodyUsed === false) return { wasRead: () => source.bodyUsed === true };
  return undefined;
}

/** A stream that has ended, such as a parsed request, is ignored. So is a socket that its server or client is reading. */
function watchNodeStream(source: Candidate): OneShotInput | undefined {
  const { readable, readableFlowing } = source;
  if (readable !== true || (readableFlowing && 'remoteAddress' in source)) return undefined;
  // A legacy stream, such as a form of the `form-data` package, does not say whether it was read. Nor does a stream
  // that was partly read before the call say who has read it since. Both count as read.
  const wasRead = (): boolean =>
    source.readableDidRead !== false || !source.readable || source.readableFlowing !== readableFlowing;
  return { wasRead };
}

function watchWebStream(source: ReadableStream): OneShotInput | undefined {
  const { Readable } = process.getBuiltinModule('node:stream');
  if (Readable.isDisturbed(source as never)) return undefined;
  return { wasRead: () => source.locked || Readable.isDisturbed(source as never) };
}

/** An iterator has no readable state, so its `next` is wrapped once with a counter. */
function watchIterator(source: Candidate): OneShotInput {
  let counter = readCountByIterator.get(source);
  if (!counter) {
    const { next } = source;
    const created = (counter = { count: 0 });
    const countingNext = function (this: unknown, ...args: unknown[]): unknown {
      created.count++;
      return next!.apply(this, args);
    };
    if (!Reflect.defineProperty(source, 'next', { value: countingNext, configurable: true, writable: true })) {
      return { wasRead: () => true };
    }
    readCountByIterator.set(source, created);
  }
  const countBefore = counter.count;
  return { wasRead: () => counter.count > countBefore };
}
