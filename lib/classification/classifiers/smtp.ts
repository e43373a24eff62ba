import type { FailureKind } from '../failure.js';
import { createFallbackResult, createKindLookup, type Classifier } from '../classifier.js';
import { getInnerErrors } from '../error-chain.js';
import { asArray, getProperty, asString } from '../../util/properties.js';

/** Enhanced statuses X.2.2 and 5.4.5, or the words of servers that send none. */
const OUT_OF_QUOTA =
  /^\d{3}[ -]([45]\.2\.2|5\.4\.5)\b|\b(over ?quota|quota exceeded|exceeded storage|mailbox (is )?full)\b/i;
const RATE_LIMITED = /^\d{3}[ -]4\.7\.28\b|\b(rate[ -]?limit|rate exceeded|throttl|too many (messages|connections))/i;

const getKindByCode = createKindLookup({
  transient: ['EDNS'],
  ambiguous: ['ECONNECTION', 'ESOCKET', 'EPROTOCOL', 'ETLS', 'EPROXY'],
  permanent: [
    'EAUTH',
    'ENOAUTH',
    'EOAUTH2',
    'EENVELOPE',
    'EMESSAGE',
    'ESTREAM',
    'ECONFIG',
    'EREQUIRETLS',
    'EFILEACCESS',
    'EURLACCESS',
    'EMAXRECIPIENTS',
  ],
});

/** nodemailer overwrites the socket's code with its own, and older versions keep nothing but the message. */
const getKindByMessage = createKindLookup({
  permanent: ['Connection pool was closed', /certificate|wrong version number/],
  transient: [
    'Connection timeout',
    'Greeting never received',
    /^(connect|getaddrinfo) E|before secure TLS connection|^Error initiating TLS/,
  ],
});

export const classifySmtpError: Classifier = ({ error, properties, code, message }) => {
  const replyKind = properties.responseCode === undefined ? undefined : getReplyKind(error);
  if (replyKind) {
    // No recipient accepted the mail, so it can be retried if any rejection is temporary.
    const perRecipient = asArray(getProperty(error, 'rejectedErrors')).map(getReplyKind);
    return perRecipient.find((kind) => kind === 'transient' || kind === 'throttled') ?? replyKind;
  }
  if (code === 'ETIMEDOUT' && getProperty(error, 'command') === 'CONN') return getKindByMessage(message) ?? 'ambiguous';
  // An attachment could not be downloaded, so the body was never finished.
  if (code === 'ESTREAM' && /^E(FETCH|CONN|TIMEDOUT)/.test(asString(getProperty(error, 'originalCode'))))
    return 'transient';
  const kind = getKindByCode(code);
  if (kind !== 'ambiguous') return kind;
  // tedious uses ESOCKET too, with no `command` and with the socket's error as the cause.
  if (getProperty(error, 'command') === undefined && getInnerErrors(properties).length > 0)
    return createFallbackResult(kind);
  return properties.syscall === 'connect' ? 'transient' : (getKindByMessage(message) ?? kind);
};

/** Unlike HTTP's, SMTP's 4xx is temporary and its 5xx final. Either means that the mail was not accepted. */
export function getReplyKind(error: unknown): FailureKind | undefined {
  const status = getProperty(error, 'responseCode');
  if (typeof status !== 'number' || status < 400 || status > 599) return undefined;
  const reply = asString(getProperty(error, 'response'));
  if (OUT_OF_QUOTA.test(reply)) return 'quota';
  if (status >= 500) return 'permanent';
  return RATE_LIMITED.test(reply) ? 'throttled' : 'transient';
}
