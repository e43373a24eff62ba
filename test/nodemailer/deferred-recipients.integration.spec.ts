import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { createTransport } from 'nodemailer';
import { classifyFailure, RetryPolicy } from '../../lib/index.js';
import { deferredRecipients, trackDelivery } from '../../lib/nodemailer/index.js';
import { getRejection } from '../support/outcome.js';
import { startSmtpMock } from '../support/smtp-mock.js';
import { advanceTime, trackPromise, useFakeTimers } from '../support/time.js';

const [accepted, deferredAddress, rejected] = ['ok@example.test', 'later@example.test', 'never@example.test'];
const mail = { from: 'shop@example.test', to: [accepted, deferredAddress, rejected], text: 'Thank you' };
const replies = { [deferredAddress]: '450 4.2.0 greylisted', [rejected]: '550 5.1.1 no such user' };

let smtp: Awaited<ReturnType<typeof startSmtpMock>>;
const sendTo = (to) =>
  trackDelivery(createTransport({ host: '127.0.0.1', port: smtp.port })).sendMail({
    ...mail,
    envelope: { from: mail.from, to },
  });

beforeEach(async () => {
  smtp = await startSmtpMock();
  smtp.getReply = (_step, address) => replies[address];
});
afterEach(() => smtp.close());

it('returns only the recipients with a 4xx reply', async () => {
  expect(deferredRecipients(await sendTo(mail.to))).toEqual([deferredAddress]);
  expect(deferredRecipients(await sendTo([accepted, rejected]))).toEqual([]);
});

it('reads the error of a send with no accepted recipient', async () => {
  const error = await getRejection(sendTo([deferredAddress, rejected]));
  expect([classifyFailure(error).kind, deferredRecipients(error)]).toEqual(['transient', [deferredAddress]]);
});

describe('with fake timers', () => {
  useFakeTimers();

  it('delivers once to each recipient when a 450 clears after five minutes', async () => {
    const start = performance.now();
    const recipientLog: [string, number][] = [];
    smtp.getReply = (step, address) => {
      const minute = Math.floor((performance.now() - start) / 60_000);
      if (step === 'recipient') recipientLog.push([address, minute]);
      return address === deferredAddress && minute >= 5 ? undefined : replies[address];
    };
    const retryOnResult = (deferred) => deferred.length > 0;
    const policy = new RetryPolicy({
      maxAttempts: 6,
      initialDelay: '1m',
      maxDelay: '30m',
      jitter: 'none',
      retryOnResult,
    });
    let pending = mail.to;
    let isSending = false;
    const call = trackPromise(
      policy.execute(async () => {
        isSending = true;
        return (pending = deferredRecipients(await sendTo(pending).finally(() => (isSending = false))));
      }),
    );
    // The mock greets on a timer, so time advances during a send, too slowly to reach nodemailer's timeouts.
    while (call.state === 'pending') await advanceTime(isSending ? 0.1 : 1000);

    expect([call.value, smtp.delivered.map(({ to }) => to)]).toEqual([[], [[accepted], [deferredAddress]]]);
    expect(recipientLog).toEqual([
      [accepted, 0],
      [deferredAddress, 0],
      [rejected, 0],
      [deferredAddress, 1],
      [deferredAddress, 3],
      [deferredAddress, 7],
    ]);
  });
});
