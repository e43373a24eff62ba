import { createKindLookup, createFallbackResult, type Classifier } from '../classifier.js';
import { asString } from '../../util/properties.js';

/** A request cannot have been sent while one of these calls was running. */
const BEFORE_SENDING = /^(connect|getaddrinfo|query[A-Z]\w*)$/;

const getKindByCode = createKindLookup({
  transient: [
    ...[
      'ECONNREFUSED',
      'ENOTFOUND',
      'EAI_AGAIN',
      'EAI_FAIL',
      'EADDRNOTAVAIL',
      'EADDRINUSE',
      'EMFILE',
      'ENFILE',
      'EBUSY',
    ],
    ...[
      'ERR_SOCKET_CONNECTION_TIMEOUT',
      'ERR_TLS_HANDSHAKE_TIMEOUT',
      'ERR_HTTP2_GOAWAY_SESSION',
      'ERR_HTTP2_INVALID_SESSION',
    ],
  ],
  ambiguous: [
    ...['ECONNRESET', 'ECONNABORTED', 'EPIPE', 'ETIMEDOUT', 'ETIMEOUT', 'ESOCKETTIMEDOUT', 'ENOTCONN'],
    ...['EHOSTUNREACH', 'EHOSTDOWN', 'ENETUNREACH', 'ENETDOWN', 'ENETRESET'],
    ...['ERR_STREAM_PREMATURE_CLOSE', 'ERR_STREAM_DESTROYED', 'ERR_SOCKET_CLOSED', 'ERR_SOCKET_TIMEOUT', 'Z_BUF_ERROR'],
    /^HPE_|^ERR_HTTP2_(STREAM|SESSION|ERROR)|^ERR_SSL_\w*(BAD_RECORD_MAC|UNEXPECTED_EOF)/,
  ],
  quota: ['ENOSPC', 'EDQUOT'],
  permanent: [
    ...['EPROTO', 'ENOENT', 'EACCES', 'EPERM', 'EEXIST', 'EISDIR', 'ENOTDIR', 'EINVAL', 'EROFS'],
    ...['INVALID_CA', 'INVALID_PURPOSE', 'HOSTNAME_MISMATCH', 'PATH_LENGTH_EXCEEDED'],
    /^(CERT_|CRL_|UNABLE_TO_(GET|VERIFY|DECRYPT|DECODE)_|ERR_(TLS|SSL|OSSL|INVALID)_)|SELF_SIGNED_CERT/,
  ],
});

/** Node gives these failures the code of a lost connection, although nothing was sent. */
const NOTHING_SENT = /^Client network socket disconnected before secure TLS|NGHTTP2_REFUSED_STREAM$/;

/** Node's own errors: sockets, DNS, TLS and files. A wrapper often copies the code and leaves the proof in its cause. */
export const classifySocketError: Classifier = ({ properties, code, message }) => {
  if (!code) return undefined;
  if (BEFORE_SENDING.test(asString(properties.syscall))) return code === 'EACCES' ? 'permanent' : 'transient';
  return NOTHING_SENT.test(message) ? 'transient' : createFallbackResult(getKindByCode(code));
};
