import type { Readable } from 'node:stream';
import { classifyFailure } from '../classification/classify-failure.js';
import { getReplyKind } from '../classification/classifiers/smtp.js';
import { annotateFailure } from '../classification/mark-failure.js';
import { getCurrentAttemptScope } from '../core/context/attempt-scope.js';
import { getGlobalState } from '../util/global-state.js';
import { isObject, getProperty, getPath } from '../util/properties.js';

/** The part of nodemailer's interface for transports that is used here. It is the same from version 6 on. */
interface Transport {
  readonly name?: string;
  readonly options: { maxRequeues?: number };
  send(mail: Mail, callback: (error: unknown, info?: unknown) => void): unknown;
}

interface Mail {
  readonly data: object;
  readonly message: { createReadStream(...args: unknown[]): NodeJS.ReadableStream };
}

/** Any other transport may send a mail without reading it as a stream, whatever its name begins with. */
const SMTP_TRANSPORTS = new Set<unknown>(['SMTP', 'SMTP (pool)']);
/** The fields of a mail that hold content, or entries with content. */
const CONTENT_FIELDS = ['text', 'html', 'watchHtml', 'amp', 'raw', 'icalEvent', 'attachments', 'alternatives'];

const trackedTransports = getGlobalState('tracked-transports', () => new WeakSet<Transport>());
/** The streams of earlier sends. A stream that only the caller has read from, to peek at it, can still be sent. */
const submittedStreams = new WeakSet<Readable>();

/**
 * Makes a transporter's errors say whether the mail may have been delivered: a lost connection is `transient` before the
 * whole body is sent, and `ambiguous` after. A pool no longer requeues mail, unless it was given `maxRequeues`.
 * Returns the transporter. Transports other than SMTP are left as they are.
 */
export function trackDelivery<T extends { readonly transporter: object }>(transporter: T): T {
  const transport = transporter.transporter as Transport | undefined;
  if (typeof transport?.send !== 'function')
    throw new TypeError("trackDelivery: transporter must be the result of nodemailer's createTransport()");
  if (trackedTransports.has(transport) || !SMTP_TRANSPORTS.has(transport.name)) return transporter;
  trackedTransports.add(transport);
  // A pool would retry underneath the policy: five times in nodemailer 11, and indefinitely in 6 and 7.
  if (getPath(transporter, 'options', 'maxRequeues') === undefined) transport.options.maxRequeues = 0;

  const send = transport.send.bind(transport);
  transport.send = (mail, callback) => {
    const streams = getContentStreams(mail);
    // nodemailer 6 and 7 would send the mail with that part empty, or never finish it.
    if (streams.some((stream) => submittedStreams.has(stream) && stream.readableDidRead)) {
      return callback(
        new TypeError('A stream in this mail was consumed by an earlier send. Pass a Buffer or a path instead'),
      );
    }
    for (const stream of streams) submittedStreams.add(stream);
    const isBodySent = watchBody(mail);
    // Recorded in advance: if a concurrent step fails the attempt first, this send continues.
    const retractEffect = getCurrentAttemptScope()?.recordEffect('mail in transit or delivered');
    return send(mail, (error, info) => {
      if (isObject(error)) markOutcome(error, isBodySent());
      if (isObject(error) && (!isBodySent() || getReplyKind(error))) retractEffect?.();
      callback(error, info);
    });
  };
  return transporter;
}

/**
 * The final dot follows the end of the stream that the connection reads. A `stream` plugin would see an earlier
 * stream, which DKIM signing, or buffering alone, brings to its end before anything is sent.
 */
function watchBody({ message }: Mail): () => boolean {
  let ended = false;
  const createReadStream = message.createReadStream.bind(message);
  message.createReadStream = (...args) => createReadStream(...args).once('end', () => (ended = true));
  return () => ended;
}

function getContentStreams({ data }: Mail): Readable[] {
  return CONTENT_FIELDS.flatMap((field) => getProperty(data, field))
    .flatMap((entry) => [entry, getProperty(entry, 'content'), getProperty(entry, 'raw')])
    .filter((content): content is Readable => typeof getProperty(content, 'pipe') === 'function');
}

function markOutcome(error: object, isBodySent: boolean): void {
  if (getReplyKind(error)) return;
  const { kind } = classifyFailure(error);
  if (isBodySent && kind !== 'aborted') annotateFailure(error, 'ambiguous');
  else if (kind === 'ambiguous' || kind === 'unknown') annotateFailure(error, 'transient');
}
