import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';
import { listenOnLoopback } from './fault-proxy.js';

/** A real SMTP server on loopback that records deliveries. `getReply` rejects a step by returning a reply such as "450 later". */
export async function startSmtpMock() {
  const getRejection = (step: string, address = '') => {
    const reply = mock.getReply(step, address);
    return reply ? Object.assign(new Error(reply.slice(4)), { responseCode: Number(reply.slice(0, 3)) }) : undefined;
  };
  const server = new SMTPServer({
    authOptional: true,
    allowInsecureAuth: true,
    disableReverseLookup: true,
    disabledCommands: ['STARTTLS'],
    closeTimeout: 1,
    onConnect: (_session, done) => done(getRejection('greeting')),
    onAuth: ({ username }, _session, done) => done(getRejection('auth'), { user: username }),
    onRcptTo: ({ address }, _session, done) => done(getRejection('recipient', address)),
    onData(stream, { envelope }, done) {
      void text(stream).then((body) => {
        const rejection = getRejection('body');
        const getHeader = (name: string) => new RegExp(`^${name}: (.*)`, 'im').exec(body)?.[1];
        const to = envelope.rcptTo.map(({ address }) => address);
        if (!rejection) mock.delivered.push({ to, subject: getHeader('Subject'), messageId: getHeader('Message-ID') });
        done(rejection);
      }, done);
    },
  });
  // The server emits `error` when a test cuts a connection.
  server.on('error', () => {});
  const mock = {
    port: await listenOnLoopback(server.server),
    delivered: [] as { to: string[]; subject?: string; messageId?: string }[],
    getReply: (() => undefined) as (step: string, address: string) => string | false | undefined,
    close: () => new Promise<void>((resolve) => server.close(resolve)),
  };
  return mock;
}
