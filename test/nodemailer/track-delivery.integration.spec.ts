import { generateKeyPairSync } from 'node:crypto';
import { createServer } from 'node:net';
import { Readable } from 'node:stream';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { createTransport } from 'nodemailer';
import { classifyFailure, getGiveUpInfo, RetryPolicy } from '../../lib/index.js';
import { trackDelivery } from '../../lib/nodemailer/index.js';
import { listenOnLoopback, startFaultProxy, unusedPort } from '../support/fault-proxy.js';
import { getRejectionKind, getRejection } from '../support/outcome.js';
import { startSmtpMock } from '../support/smtp-mock.js';

const FINAL_DOT = /(^|\n)\.\r\n$/;
const mail = { from: 'shop@example.test', to: 'a@example.test', subject: 'Order', text: 'Thank you' };
const createPolicy = (options = {}) => new RetryPolicy({ initialDelay: 1, ...options });

let smtp: Awaited<ReturnType<typeof startSmtpMock>>, proxy: Awaited<ReturnType<typeof startFaultProxy>>;
const mailers: { close(): void }[] = [];

function createUntrackedMailer(options = {}) {
  const mailer = createTransport({ host: '127.0.0.1', port: proxy.port, ...options });
  mailers.push(mailer);
  return mailer;
}

/** Counts the connections that `send` opens to a server that closes each immediately. */
async function countConnections(send) {
  let connectionCount = 0;
  const server = createServer((socket) => void (connectionCount++, socket.end()));
  await getRejection(send(await listenOnLoopback(server)));
  server.close();
  return connectionCount;
}

beforeEach(async () => {
  smtp = await startSmtpMock();
  proxy = await startFaultProxy(smtp.port);
});
afterEach(async () => {
  for (const mailer of mailers.splice(0)) mailer.close();
  await proxy.close();
  await smtp.close();
});

describe.each([false, true])('trackDelivery (pool: %p)', (pool) => {
  const createTrackedMailer = (options = {}) => trackDelivery(createUntrackedMailer({ pool, ...options }));

  it.each([/EHLO/, /RCPT/, /DATA/])('retries a connection lost at %p', async (command) => {
    const mailer = createTrackedMailer();
    void proxy.once(command, 'cut-before');
    await createPolicy().execute(() => mailer.sendMail(mail));
    expect([proxy.cutCount, smtp.delivered.length]).toEqual([1, 1]);
  });

  it('classifies a connection lost before the greeting as transient', async () => {
    const proxyWithoutServer = await startFaultProxy(await unusedPort());
    const kind = await getRejectionKind(createTrackedMailer({ port: proxyWithoutServer.port }).sendMail(mail));
    await proxyWithoutServer.close();
    expect(kind).toBe('transient');
  });

  it('classifies a connection lost during a long body as transient', async () => {
    void proxy.once(/Subject/, 'cut-before');
    const attachments = [{ content: Buffer.alloc(20_000_000) }];
    expect(await getRejectionKind(createTrackedMailer().sendMail({ ...mail, attachments }))).toBe('transient');
    expect(smtp.delivered).toEqual([]);
  });

  it.each([false, true])('does not send again after the body (reset: %p)', async (reset) => {
    const mailer = createTrackedMailer({ maxRequeues: 5 });
    proxy.shouldReset = () => reset;
    void proxy.once(FINAL_DOT, 'cut-after');
    const error = await getRejection(createPolicy().execute(() => mailer.sendMail(mail)));
    expect(getGiveUpInfo(error)).toMatchObject({ kind: 'ambiguous', attempts: 1 });
    expect(smtp.delivered).toHaveLength(1);
  });

  it.each([
    [/RCPT/, 'transient'],
    [FINAL_DOT, 'ambiguous'],
  ])('classifies a socket timeout at %p as %s', async (point, kind) => {
    void proxy.once(point, 'drop');
    expect(await getRejectionKind(createTrackedMailer({ socketTimeout: 1500 }).sendMail(mail))).toBe(kind);
  });

  it('does not count the body as sent when DKIM signing has read it', async () => {
    const privateKey = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({
      type: 'pkcs8',
      format: 'pem',
    });
    void proxy.once(/DATA/, 'cut-before');
    const mailer = createTrackedMailer({ dkim: { domainName: 'example.test', keySelector: 'test', privateKey } });
    expect(await getRejectionKind(mailer.sendMail(mail))).toBe('transient');
  });

  it.each([
    ['was delivered', () => {}, 1, 1],
    ['lost the reply to its body', () => void proxy.once(FINAL_DOT, 'cut-after'), 1, 1],
    ['was cut before its body', () => void proxy.once(/RCPT/, 'cut-before'), 2, 0],
    ['was rejected after its body', () => (smtp.getReply = (step) => step === 'body' && '451 later'), 2, 0],
  ])(
    'counts the effect of a mail that %s when the attempt fails later',
    async (_, injectFault, attempts, copyCount) => {
      const mailer = createTrackedMailer();
      const operation = async () => {
        injectFault();
        await mailer.sendMail(mail).catch(() => {});
        throw new Error('a later step failed');
      };
      const error = await getRejection(createPolicy({ maxAttempts: 2 }).execute(operation));
      expect([getGiveUpInfo(error)?.attempts, smtp.delivered.length]).toEqual([attempts, copyCount]);
    },
  );

  it('does not retry an attempt that fails while its mail is being sent', async () => {
    const mailer = createTrackedMailer();
    const sends: Promise<unknown>[] = [];
    const operation = async () => {
      sends.push(mailer.sendMail(mail));
      throw new Error('a concurrent step failed');
    };
    await getRejection(createPolicy().execute(operation));
    await Promise.all(sends);
    expect(smtp.delivered).toHaveLength(1);
  });

  it('tracks concurrent sends separately', async () => {
    const mailer = createTrackedMailer();
    const recipients = Array.from({ length: 12 }, (_, n) => `${n % 2 ? 'early' : 'late'}${n}@example.test`);
    proxy.getAction = (chunk) =>
      /RCPT TO:<early/.test(chunk) ? 'cut-before' : FINAL_DOT.test(chunk) ? 'cut-after' : 'pass';
    const kinds = await Promise.all(recipients.map((to) => getRejectionKind(mailer.sendMail({ ...mail, to }))));
    expect(kinds).toEqual(recipients.map((to) => (to.startsWith('early') ? 'transient' : 'ambiguous')));
  });

  it.each([
    ['greeting', '421 4.3.2 busy', 'transient'],
    ['auth', '535 5.7.8 bad credentials', 'permanent'],
    ['auth', '454 4.7.0 try later', 'transient'],
    ['recipient', '450 4.2.0 greylisted', 'transient'],
    ['recipient', '550 5.1.1 no such user', 'permanent'],
    ['recipient', '552 5.2.2 mailbox full', 'quota'],
    ['body', '451 4.3.0 try later', 'transient'],
    ['body', '554 5.7.1 spam', 'permanent'],
  ])('classifies the %s reply %p as %s', async (rejectedStep, reply, kind) => {
    smtp.getReply = (step) => step === rejectedStep && reply;
    expect(await getRejectionKind(createTrackedMailer({ auth: { user: 'shop', pass: 'test' } }).sendMail(mail))).toBe(
      kind,
    );
  });

  it('makes one connection per attempt when every connection is lost', async () => {
    const mailer = createTrackedMailer();
    proxy.getAction = () => 'cut-before';
    await getRejection(createPolicy({ maxAttempts: 3 }).execute(() => mailer.sendMail(mail)));
    expect(proxy.cutCount).toBe(3);
  });

  it('makes one connection per attempt when each is closed before the greeting', async () => {
    const connect = (mailer) => createPolicy({ maxAttempts: 3 }).execute(() => mailer.sendMail(mail));
    expect(await countConnections((port) => connect(createTrackedMailer({ port })))).toBe(3);
  });

  it.each([
    ['an attachment', (content) => ({ attachments: [{ content }] })],
    ['the text', (text) => ({ text })],
    ['the raw mail', (raw) => ({ raw })],
  ])('does not send a mail whose stream for %s was consumed by an earlier attempt', async (_, withStream) => {
    const mailer = createTrackedMailer();
    const streamed = { ...mail, ...withStream(Readable.from([Buffer.from('content')])) };
    const replies = ['450 4.2.0 greylisted'];
    smtp.getReply = (step) => step === 'body' && replies.pop();
    const error = await getRejection(createPolicy().execute(() => mailer.sendMail(streamed)));
    expect([getGiveUpInfo(error)?.kind, smtp.delivered]).toEqual(['permanent', []]);
  });
});

it('sends a stream that the caller has peeked at', async () => {
  const content = new Readable({ read() {} });
  content.push('content');
  content.unshift(content.read(3));
  content.push(null);
  await trackDelivery(createUntrackedMailer()).sendMail({ ...mail, attachments: [{ content }] });
  expect(smtp.delivered).toHaveLength(1);
});

it("keeps a pool's maxRequeues if it was given", async () => {
  const send = (port) => trackDelivery(createUntrackedMailer({ port, pool: true, maxRequeues: 1 })).sendMail(mail);
  expect(await countConnections(send)).toBe(2);
});

it('cannot tell where the connection was lost without trackDelivery', async () => {
  void proxy.once(/RCPT/, 'cut-before');
  expect(await getRejectionKind(createUntrackedMailer().sendMail(mail))).toBe('ambiguous');
});

it('tracks a send with a callback, and installs itself once', async () => {
  const mailer = trackDelivery(createUntrackedMailer());
  const { send } = mailer.transporter;
  expect(trackDelivery(mailer).transporter.send).toBe(send);
  void proxy.once(/RCPT/, 'cut-before');
  expect(classifyFailure(await new Promise((resolve) => mailer.sendMail(mail, resolve))).kind).toBe('transient');
});

it('does not modify a non-SMTP transport, and rejects a value that is not a transporter', async () => {
  const reset = Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET' });
  const overHttp = createTransport({
    name: 'SMTP relay API',
    version: '1',
    send: (_mail, done) => done(reset),
  });
  expect(await getRejectionKind(trackDelivery(overHttp).sendMail(mail))).toBe('ambiguous');
  expect(() => trackDelivery({} as never)).toThrow('createTransport');
});

it('keeps one Message-ID across the retries of an idempotent call', async () => {
  const mailer = trackDelivery(createUntrackedMailer());
  void proxy.once(FINAL_DOT, 'cut-after');
  const { messageId } = await createPolicy({ idempotent: true }).execute(({ idempotencyKey }) =>
    mailer.sendMail({ ...mail, messageId: `<${idempotencyKey}@example.test>` }),
  );
  expect(smtp.delivered.map((copy) => copy.messageId)).toEqual([messageId, messageId]);
});
