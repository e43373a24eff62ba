import { text } from 'node:stream/consumers';
import { SMTPServer, type SMTPServerOptions } from 'smtp-server';
import { getAddress, listenOnLoopback } from './loopback.js';

export interface ReceivedMail {
  readonly to: string[];
  readonly subject: string;
  readonly clientPort: number;
}

/** An SMTP server on a free loopback port. To reject a mail, `receive` throws an error with a `responseCode`. */
export class MailServer {
  readonly smtp: SMTPServer;

  constructor(receive: (mail: ReceivedMail) => unknown, options: SMTPServerOptions = {}) {
    this.smtp = new SMTPServer({
      disabledCommands: ['AUTH', 'STARTTLS'],
      disableReverseLookup: true,
      closeTimeout: 100,
      onData(stream, { envelope, remotePort }, done) {
        const to = envelope.rcptTo.map(({ address }) => address);
        text(stream)
          .then((body) => receive({ to, subject: /^Subject: (.*)/m.exec(body)?.[1] ?? '', clientPort: remotePort }))
          .then(() => done(), done);
      },
      ...options,
    });
    // A client that drops its connection is an `error` event.
    this.smtp.on('error', () => {});
  }

  get environment(): Record<string, string> {
    return { SMTP_URL: `smtp://${getAddress(this.smtp.server)}` };
  }

  start(): Promise<void> {
    return listenOnLoopback(this.smtp.server);
  }

  stop(): Promise<void> {
    return new Promise((resolve) => this.smtp.close(resolve));
  }
}
